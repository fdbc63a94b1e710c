"""The rule behind `stoker_model_test`."""

load(":attributes.bzl", "parse_shape")
load(":providers.bzl", "SourceInfo", "StokerModelInfo")
load(":python_step.bzl", "python_step")
load(":shell.bzl", "quote")
load(":toolchain.bzl", "LIBTORCH_ENV", "TOOLCHAIN_TYPE")

def _compare_in_python(ctx, bundle, source, shapes):
    return python_step(ctx, "test", source, {
        "bundle": bundle.short_path,
        "device": ctx.attr.device,
        "exported": source.exported and source.exported.short_path,
        "shapes": shapes,
        "stoker": ctx.file._stoker.short_path,
        "values": ctx.attr.values,
    }, "in_runfiles")

def _compare_with_graph(ctx, bundle, source, shapes):
    if ctx.attr.values:
        fail("`values` does not go with a `cc_model`, whose test finds integers that it accepts.")
    words = [ctx.file._stoker.short_path, "verify", bundle.short_path, "--device", ctx.attr.device]
    for shape in shapes:
        words += ["--shape", ",".join(["{}={}".format(*entry) for entry in shape.items()])]
    return struct(command = words, env = LIBTORCH_ENV, files = source.files)

def _stoker_model_test_impl(ctx):
    device = ctx.attr.device
    if device not in ("sim", "cuda") and not device.removeprefix("cuda:").isdigit():
        fail("`device` is \"{}\". Write \"sim\", \"cuda\" or \"cuda:N\".".format(device))
    bundle, source = ctx.attr.model[StokerModelInfo].bundle, ctx.attr.model[SourceInfo]
    compare = _compare_with_graph if source.is_cc else _compare_in_python
    step = compare(ctx, bundle, source, [parse_shape(shape, "shapes") for shape in ctx.attr.shapes])
    words = ["=".join(entry) for entry in step.env.items()] + step.command
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(
        script,
        "#!/bin/sh\nexec env {}\n".format(" ".join([quote(word) for word in words])),
        is_executable = True,
    )
    files = [bundle, ctx.file._stoker] + ctx.files._runtime + ([source.exported] if source.exported else [])
    return [DefaultInfo(executable = script, runfiles = ctx.runfiles(files, transitive_files = step.files))]

stoker_model_test = rule(
    implementation = _stoker_model_test_impl,
    attrs = {
        "device": attr.string(),
        "model": attr.label(mandatory = True, providers = [StokerModelInfo]),
        "shapes": attr.string_list(),
        "values": attr.string_dict(),
        "_runtime": attr.label(default = "@stoker_runtime//:files"),
        "_stoker": attr.label(default = "@stoker_runtime//:stoker", allow_single_file = True),
    },
    test = True,
    toolchains = [TOOLCHAIN_TYPE],
)
