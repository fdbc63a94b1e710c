"""@stoker_deps: the libraries of the environment that environment.yml describes."""

_LOCATIONS = """\
#pragma once

#define STOKER_BUILD_NVRTC_DIR "{prefix}/lib"
#define STOKER_BUILD_HOST_CXX "{prefix}/bin/x86_64-conda-linux-gnu-g++"
"""

def _third_party_impl(ctx):
    prefix = ctx.os.environ.get("STOKER_ENVIRONMENT")
    if not prefix:
        fail("Building Stoker from source needs its pinned compiler and libraries. Run Bazel as " +
             "`path/to/stoker/dev bazel`, or name an installed Stoker with " +
             "--repo_env=STOKER_PREFIX=PREFIX.")
    ctx.file("include/stoker_deps/locations.h", _LOCATIONS.format(prefix = prefix))
    ctx.symlink(Label(":third_party.BUILD"), "BUILD")

third_party = repository_rule(
    implementation = _third_party_impl,
    environ = ["STOKER_ENVIRONMENT"],
)
