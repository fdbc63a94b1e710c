"""The rules behind `stoker_release`."""

load(":providers.bzl", "StokerModelInfo", "StokerReleaseInfo")
load(":settings.bzl", "FlagInfo")
load(":shell.bzl", "quote")
load(":toolchain.bzl", "TOOLCHAIN_TYPE")

_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyz0123456789._-"

def _model_name(model):
    return model[StokerModelInfo].bundle.basename.removesuffix(".stk")

def _first_file(weights):
    files = weights[DefaultInfo].files.to_list()
    for suffix in [".safetensors.index.json", ".safetensors", ".pt2"]:
        found = [file for file in files if file.basename.endswith(suffix)]
        if len(found) == 1:
            return found[0]
    if len(files) != 1:
        fail("`weights` has {}, which is neither one file nor shards with their index.".format(weights.label))
    return files[0]

def _release_impl(ctx):
    bundles = {}
    for model in ctx.attr.models:
        if _model_name(model) in bundles:
            fail("`models` has two that are named {}. Rename one.".format(_model_name(model)))
        bundles[_model_name(model)] = model[StokerModelInfo].bundle
    if not bundles:
        fail("`models` is empty. List `stoker_model` targets.")
    names = {str(model.label): _model_name(model) for model in ctx.attr.models}
    checkpoints = {}
    for weights, labels in ctx.attr.weights.items():
        for label in labels.split("\n"):
            if label not in names:
                fail("`weights` names {}, which `models` lacks.".format(label))
            checkpoints[names[label]] = _first_file(weights)
    files = bundles.values() + ctx.files.weights
    return [
        DefaultInfo(files = depset(files), runfiles = ctx.runfiles(files)),
        StokerReleaseInfo(bundles = bundles, weights = checkpoints),
    ]

stoker_release = rule(
    implementation = _release_impl,
    attrs = {
        "models": attr.label_list(providers = [StokerModelInfo]),
        # The labels of the models that use each, a line each.
        "weights": attr.label_keyed_string_dict(allow_files = True),
    },
)

def _check_name(name):
    parts = name.split("/")
    for part in parts:
        if len(parts) > 2 or not part[:1].isalnum() or part.strip(_NAME_CHARACTERS):
            fail("\"{}\" cannot name a release. Set `release_name` to [NAMESPACE/]NAME, ".format(name) +
                 "of lower-case letters, digits, '.', '_' and '-'.")

def _push_impl(ctx):
    _check_name(ctx.attr.release_name)
    release = ctx.attr.release[StokerReleaseInfo]
    tools = ctx.toolchains[TOOLCHAIN_TYPE]

    def path(file):
        return '"$here"/' + quote(file.short_path)

    words = [path(bundle) for bundle in release.bundles.values()]
    for name, checkpoint in release.weights.items():
        words += ["--weights", quote(name + "=") + path(checkpoint)]
    settings = [
        "export {}={}".format(variable, quote(flag[FlagInfo].value))
        for flag, variable in ctx.attr._settings.items()
        if flag[FlagInfo].value
    ]
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.expand_template(
        template = ctx.file._template,
        output = script,
        substitutions = {
            "@FILES@": " ".join(words),
            "@NAME@": ctx.attr.release_name,
            "@SETTINGS@": "\n".join(settings),
            "@STOKER@": path(tools.stoker),
            "@TARGET@": quote("//{}:{}".format(ctx.label.package, ctx.label.name)),
            "@WORKSPACE@": ctx.workspace_name,
        },
        is_executable = True,
    )
    runfiles = ctx.runfiles(transitive_files = tools.stoker_files).merge(ctx.attr.release[DefaultInfo].default_runfiles)
    return [DefaultInfo(executable = script, runfiles = runfiles)]

stoker_push = rule(
    implementation = _push_impl,
    attrs = {
        "release": attr.label(mandatory = True, providers = [StokerReleaseInfo]),
        "release_name": attr.string(mandatory = True),
        "_settings": attr.label_keyed_string_dict(default = {
            "//:ca_file": "STOKER_CA_FILE",
            "//:cache": "STOKER_CACHE_URL",
            "//:signing_key": "STOKER_SIGNING_KEY",
            "//:token_file": "STOKER_TOKEN_FILE",
        }),
        "_template": attr.label(default = ":push.sh.tpl", allow_single_file = True),
    },
    executable = True,
    toolchains = [TOOLCHAIN_TYPE],
)
