"""How the rules call stoker_capture: `python -m stoker_capture ACTION SPEC.json`."""

load(":toolchain.bzl", "LIBTORCH_ENV", "TOOLCHAIN_TYPE")

def python_command(ctx, path_of):
    """Says how to start Python.

    Args:
      ctx: The rule's context.
      path_of: Gives a file's path from the directory that the command runs in.

    Returns:
      The command up to ACTION, and its environment.
    """
    tools = ctx.toolchains[TOOLCHAIN_TYPE]
    if not tools.python:
        fail("This needs Python 3.12 or newer with torch and safetensors. " +
             "Name one with --repo_env=STOKER_PYTHON=/path/to/python.")
    env = LIBTORCH_ENV | {
        "PYTHONHASHSEED": "0",
        "PYTHONNOUSERSITE": "1",
        "PYTHONPATH": path_of(tools.capture[0]).rsplit("/", 2)[0],
    }
    return [tools.python, "-B", "-P", "-m", "stoker_capture"], env | tools.capture_env

def import_roots(files, folders, path_of):
    """Python's search path: `folders`, then the root of each repository that has one of `files`.

    Args:
      files: A depset of sources, some of which may be generated.
      folders: Paths from a repository's root.
      path_of: Gives a file's path from the directory that Python runs in.

    Returns:
      A list of directories.
    """
    roots = {}
    for file in files.to_list():
        in_repository = file.short_path
        if in_repository.startswith("../"):
            in_repository = in_repository.split("/", 2)[2]
        roots[path_of(file).removesuffix(in_repository) or "./"] = None
    return [root + folder for folder in folders + [""] for root in roots]

def write_spec(ctx, action, spec):
    file = ctx.actions.declare_file("{}.{}.json".format(ctx.label.name, action))
    ctx.actions.write(file, json.encode(spec))
    return file
