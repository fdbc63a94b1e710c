"""Bazel's own remote cache, pointed at a Stoker server."""

import json
import re
import subprocess

from cache_server.processes import Stoker


def test_two_users_with_their_own_tokens_and_checkouts_share_the_capture(new_workspace, tmp_path):
    def add_token(name, roles):
        flags = ["--tokens", tmp_path / "tokens", "--role", roles, "--namespace", "team"]
        (tmp_path / name).write_bytes(subprocess.check_output(["stoker", "token", name, *flags]))
        return (tmp_path / name).read_text().strip()

    def build(workspace, user, *flags):
        """Returns the bundle, the log, and who ran the capture."""
        record = tmp_path / f"{user}.json"
        log = workspace.bazel(
            "build",
            "//:encoder",
            f"--@stoker//:cache={url}",
            f"--@stoker//:token_file={tmp_path / user}",
            f"--execution_log_json_file={record}",
            *flags,
        )
        actions = json.loads("[" + record.read_text().replace("\n}{\n", "\n},{\n") + "]")
        (capture,) = (action for action in actions if action["mnemonic"] == "StokerCapture")
        return (workspace.built / "encoder.stk").read_bytes(), log, capture["runner"]

    writer, reader = add_token("ci", "write,bazel"), add_token("ada", "read")
    with Stoker(tmp_path, "--tokens", "tokens") as server:
        url = f"{server.url}/ns/team"
        header = f"--remote_header=Authorization=Bearer {writer}"
        cold, _, runner = build(new_workspace("encoder"), "ci", f"--remote_cache={url}", header)
        assert runner != "remote cache hit"

        with_password = f"--remote_cache={url.replace('//', f'//ada:{reader}@')}"
        shared, log, runner = build(
            new_workspace("encoder"), "ada", with_password, "--noremote_upload_local_results"
        )
        assert runner == "remote cache hit"
        assert re.search(r"\d+ kernels, 0 compiled", log)
        assert shared == cold
        assert server.metric("denied_requests_total") == 0
