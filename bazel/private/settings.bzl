"""Command-line flags. Skylib has the same, but would be a download."""

FlagInfo = provider("A flag's value.", fields = ["value"])

def _flag_impl(ctx):
    return [FlagInfo(value = ctx.build_setting_value)]

bool_flag = rule(implementation = _flag_impl, build_setting = config.bool(flag = True))
string_flag = rule(implementation = _flag_impl, build_setting = config.string(flag = True))
string_list_flag = rule(implementation = _flag_impl, build_setting = config.string_list(flag = True))
