"""@stoker_deps: the libraries of the environment that environment.yml describes."""

def _third_party_impl(ctx):
    if not ctx.os.environ.get("STOKER_ENVIRONMENT"):
        fail("Building Stoker needs its pinned compiler and libraries. Run Bazel as `./dev bazel`.")
    ctx.symlink(Label(":third_party.BUILD"), "BUILD")

third_party = repository_rule(
    implementation = _third_party_impl,
    environ = ["STOKER_ENVIRONMENT"],
)

def _repositories_impl(_):
    third_party(name = "stoker_deps")

repositories = module_extension(implementation = _repositories_impl)
