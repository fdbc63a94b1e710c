"""How the rules call stoker_capture: `python -m stoker_capture ACTION SPEC.json`."""

load(":toolchain.bzl", "LIBTORCH_ENV", "TOOLCHAIN_TYPE")

def python_step(ctx, action, source, spec, where):
    """Says how to run one of stoker_capture's actions.

    Args:
      ctx: The rule's context.
      action: "capture", "weights" or "test".
      source: The model's `SourceInfo`.
      spec: What the action needs beside the model's declaration.
      where: "in_action" or "in_runfiles".

    Returns:
      A struct of the `command`, its `env`, and the `files` and `tools` that it reads.
    """
    python = ctx.toolchains[TOOLCHAIN_TYPE].python
    if not python:
        fail("This needs Python 3.12 or newer, with torch and safetensors. Name one with " +
             "`stoker.toolchain(python = ...)`, or --repo_env=STOKER_PYTHON=/path/to/python.")
    file = write_spec(ctx, action, source, spec | {"import_roots": getattr(source.search_path, where)})
    path = file.path if where == "in_action" else file.short_path
    return struct(
        command = [getattr(python.program, where), "-B", "-P", "-m", "stoker_capture", action, path],
        env = LIBTORCH_ENV | {
            "PYTHONHASHSEED": "0",
            "PYTHONNOUSERSITE": "1",
            "PYTHONPATH": ":".join(getattr(python.search_path, where)),
        },
        files = depset([file], transitive = [python.files, source.files]),
        tools = python.tools,
    )

def write_spec(ctx, action, source, spec):
    file = ctx.actions.declare_file("{}.{}.json".format(ctx.label.name, action))
    ctx.actions.write(file, json.encode(source.declaration | spec))
    return file
