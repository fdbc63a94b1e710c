"""The rule behind `stoker_model_test`."""

load(":model.bzl", "StokerModelInfo", "parse_shape")
load(":python_step.bzl", "import_roots", "python_command", "write_spec")
load(":toolchain.bzl", "LIBTORCH_ENV", "TOOLCHAIN_TYPE")

def _runfiles_path(file):
    return file.short_path

def _quote(word):
    return "'" + word.replace("'", "'\\''") + "'"

def _compare_in_python(ctx, tools, model):
    spec = write_spec(ctx, "test", model.declaration | {
        "bundle": model.bundle.short_path,
        "device": ctx.attr.device,
        "exported": model.exported and model.exported.short_path,
        "import_roots": import_roots(model.sources, model.import_folders, _runfiles_path),
        "shapes": [parse_shape(shape, "shapes") for shape in ctx.attr.shapes],
        "stoker": tools.stoker.short_path,
        "values": ctx.attr.values,
    })

    command, env = python_command(ctx, _runfiles_path)
    words = command + ["test", spec.short_path]
    return env, words, [spec] + tools.capture + ([model.exported] if model.exported else [])

def _compare_with_graph(ctx, tools, model):
    if ctx.attr.values:
        fail("`values` does not go with a `cc_model`, whose test finds integers that it accepts.")
    words = [tools.stoker.short_path, "verify", model.bundle.short_path, "--device", ctx.attr.device]
    for shape in ctx.attr.shapes:
        parse_shape(shape, "shapes")
        words += ["--shape", shape.replace(" ", "")]
    return LIBTORCH_ENV, words, []

def _stoker_model_test_impl(ctx):
    device = ctx.attr.device
    if device not in ("sim", "cuda") and not device.removeprefix("cuda:").isdigit():
        fail("`device` is \"{}\". Write \"sim\", \"cuda\" or \"cuda:N\".".format(device))
    tools = ctx.toolchains[TOOLCHAIN_TYPE]
    model = ctx.attr.model[StokerModelInfo]
    compare = _compare_with_graph if model.is_cc else _compare_in_python
    env, command, files = compare(ctx, tools, model)
    words = ["=".join(entry) for entry in env.items()] + command
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(
        script,
        "#!/bin/sh\nexec env {}\n".format(" ".join([_quote(word) for word in words])),
        is_executable = True,
    )
    runfiles = ctx.runfiles(files + [model.bundle], transitive_files = model.sources)
    return [DefaultInfo(executable = script, runfiles = runfiles.merge(tools.runtime))]

stoker_model_test = rule(
    implementation = _stoker_model_test_impl,
    attrs = {
        "device": attr.string(),
        "model": attr.label(mandatory = True, providers = [StokerModelInfo]),
        "shapes": attr.string_list(),
        "values": attr.string_dict(),
    },
    test = True,
    toolchains = [TOOLCHAIN_TYPE],
)
