"""Finds mistakes in a model's attributes at analysis time. Capture and `stoker` find the rest."""

_FACTORY_ATTRIBUTES = ["srcs", "deps", "data", "imports", "inputs", "dims", "flags", "weights"]

def parse_shape(text, attribute):
    """Reads "batch=1,seq=128".

    Args:
      text: What to read.
      attribute: Where it stands, for the error.

    Returns:
      A dict from names to sizes.
    """
    sizes = {}
    for entry in text.split(","):
        name, _, size = [part.strip() for part in entry.partition("=")]
        if not name or not size.isdigit():
            fail("`{}` has \"{}\". Write \"batch=1,seq=128\".".format(attribute, text))
        sizes[name] = int(size)
    return sizes

def check_archs(archs, where):
    """Refuses what can name no GPU.

    Args:
      archs: A list of texts, each of one architecture or several.
      where: Where it stands, for the error.
    """
    words = [word for word in " ".join(archs).replace(",", " ").replace(";", " ").split(" ") if word]
    if not words:
        fail("{} is empty. Name the GPUs to compile for: [\"sm_80\", \"sm_90\"].".format(where))
    for word in words:
        number = word.lower().removesuffix("+ptx").removeprefix("compute").removeprefix("sm")
        if not number.lstrip("_-").rstrip("af").replace(".", "").isdigit():
            fail("{} has \"{}\". Write an architecture like \"sm_90\".".format(where, word))

def _parse_range(name, text):
    ends = [end.strip() for end in text.split("..")]
    if len(ends) > 2 or not all([end.isdigit() for end in ends]) or int(ends[0]) > int(ends[-1]):
        fail("`dims` gives {} the range \"{}\". Write \"1..64\", with both ends.".format(name, text))
    return int(ends[0]), int(ends[-1])

def _check_type(name, text, dims):
    text = text.strip()
    if "[" not in text or text[0] in "'\"[(":
        return
    if not text.endswith("]"):
        fail("`inputs` gives {} the type \"{}\". Write \"f32[batch, 3]\".".format(name, text))
    sizes = text[text.index("[") + 1:-1]
    for separator in "*+- ".elems():
        sizes = sizes.replace(separator, ",")
    for size in sizes.split(","):
        if size[:1].isalpha() and size not in dims:
            fail("`inputs` gives {} the size \"{}\", which `dims` lacks.".format(name, size))

def _check_hot_shape(text, ranges):
    for name, size in parse_shape(text, "hot_shapes").items():
        if name not in ranges:
            fail("`hot_shapes` names \"{}\", which `dims` lacks.".format(name))
        if size < ranges[name][0] or size > ranges[name][1]:
            fail("`hot_shapes` has {}={}, but `dims` allows {}..{}.".format(name, size, *ranges[name]))

def check_attributes(attr):
    """Fails with a message that names the attribute.

    Args:
      attr: Those of a `stoker_model`.
    """
    if len([kind for kind in (attr.factory, attr.exported, attr.tracer) if kind]) != 1:
        fail("Set exactly one of `factory`, `exported` and `cc_model`.")
    if attr.exported:
        for name in _FACTORY_ATTRIBUTES:
            if getattr(attr, name):
                fail("`{}` goes with `factory`: an `exported` program has its own.".format(name))
        for shape in attr.hot_shapes:
            parse_shape(shape, "hot_shapes")
        return
    module, _, function = attr.factory.partition(":")
    if attr.tracer:
        if attr.flags:
            fail("`flags` goes with `factory`: a rule cannot set a member of a `cc_model`. " +
                 "Declare a model for each value.")
        for name in ["srcs", "deps", "imports"]:
            if getattr(attr, name):
                fail("`{}` goes with `factory`, not with `cc_model`.".format(name))
    elif not module or not function or module.endswith(".py") or "/" in module:
        fail("`factory` is \"{}\". Write \"module:function\".".format(attr.factory))
    if not attr.inputs:
        fail("`inputs` is empty. Give forward()'s parameters types: {\"x\": \"f32[batch, 3]\"}.")
    ranges = {name: _parse_range(name, text) for name, text in attr.dims.items()}
    for name, text in attr.inputs.items():
        _check_type(name, text, ranges)
    for shape in attr.hot_shapes:
        _check_hot_shape(shape, ranges)
