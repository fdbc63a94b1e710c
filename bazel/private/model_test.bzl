"""The rule behind `stoker_model_test`."""

load(":model.bzl", "StokerModelInfo", "parse_shape")
load(":python_step.bzl", "import_roots", "python_command", "write_spec")
load(":toolchain.bzl", "TOOLCHAIN_TYPE")

def _runfiles_path(file):
    return file.short_path

def _quote(word):
    return "'" + word.replace("'", "'\\''") + "'"

def _stoker_model_test_impl(ctx):
    device = ctx.attr.device
    if device not in ("sim", "cuda") and not device.removeprefix("cuda:").isdigit():
        fail("`device` is \"{}\". Write \"sim\", \"cuda\" or \"cuda:N\".".format(device))
    tools = ctx.toolchains[TOOLCHAIN_TYPE]
    model = ctx.attr.model[StokerModelInfo]
    spec = write_spec(ctx, "test", model.declaration | {
        "bundle": model.bundle.short_path,
        "device": device,
        "exported": model.exported and model.exported.short_path,
        "import_roots": import_roots(model.sources, model.import_folders, _runfiles_path),
        "shapes": [parse_shape(shape, "shapes") for shape in ctx.attr.shapes],
        "stoker": tools.stoker.short_path,
        "values": ctx.attr.values,
    })

    command, env = python_command(ctx, _runfiles_path)
    words = ["=".join(entry) for entry in env.items()] + command + ["test", spec.short_path]
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(
        script,
        "#!/bin/sh\nexec env {}\n".format(" ".join([_quote(word) for word in words])),
        is_executable = True,
    )
    files = [spec, model.bundle] + tools.capture + ([model.exported] if model.exported else [])
    runfiles = ctx.runfiles(files, transitive_files = model.sources)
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
