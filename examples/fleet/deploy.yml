# A GitHub Actions workflow that builds, pushes, prewarms, and only then deploys. The runner has
# Bazel, Stoker, jq and kubectl, and needs no GPU. Its token has the roles `write` and `deploy`.
name: deploy
on:
  push:
    branches: [main]
# A second order would replace the first, and fail its gate.
concurrency: deploy
permissions:
  contents: read
jobs:
  deploy:
    runs-on: self-hosted
    env:
      STOKER_CACHE_URL: https://cache.example:7878
      TAG: build-${{ github.run_number }}
    steps:
      - uses: actions/checkout@v4
      - name: Log in
        env:
          TOKEN: ${{ secrets.STOKER_TOKEN }}
        run: |
          (umask 077 && printf '%s\n' "$TOKEN" >"$RUNNER_TEMP/token")
          echo "STOKER_TOKEN_FILE=$RUNNER_TEMP/token" >>"$GITHUB_ENV"
      - name: Build and push
        run: >
          bazel run //:search.push --@stoker//:cache="$STOKER_CACHE_URL"
          --@stoker//:token_file="$STOKER_TOKEN_FILE" -- --tag "$TAG"
      - name: Prewarm
        run: >
          stoker fleet prewarm "search:$TAG" --selector pool=search
          --wait --min-ready 95% --timeout 10m --json >"$RUNNER_TEMP/gate.json"
      - name: Deploy
        run: |
          digest=$(jq -r .digest "$RUNNER_TEMP/gate.json")
          sed "s/\${DIGEST}/$digest/" kubernetes/replicas.yaml | kubectl apply -f -
          kubectl rollout status deployment/search
