"""Command-line flags. Skylib has the same, but would be a download."""

FlagInfo = provider("A flag's value.", fields = ["value"])

def _string_flag_impl(ctx):
    return [FlagInfo(value = ctx.build_setting_value)]

string_flag = rule(
    implementation = _string_flag_impl,
    build_setting = config.string(flag = True),
)
