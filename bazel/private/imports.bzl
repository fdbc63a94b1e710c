"""Python's search path for a set of targets.

It reads their `imports` attributes, since `PyInfo` is built into some Bazels and loaded in others.
"""

_ImportsInfo = provider(
    "What a target and its dependencies add to Python's search path.",
    fields = {"folders": "A depset of (repository, folder) pairs."},
)

def _join(package, folder):
    parts = []
    for part in (package + "/" + folder).split("/"):
        if part == ".." and parts:
            parts.pop()
        elif part not in ("", "."):
            parts.append(part)
    return "/".join(parts)

def folders_of(label, imports):
    return [(label.workspace_name, _join(label.package, folder)) for folder in imports]

def _imports_impl(target, ctx):
    imports = getattr(ctx.rule.attr, "imports", [])
    return [_ImportsInfo(folders = depset(
        folders_of(target.label, [folder for folder in imports if type(folder) == "string"]),
        transitive = [imported_folders(getattr(ctx.rule.attr, "deps", []))],
    ))]

imports_aspect = aspect(implementation = _imports_impl, attr_aspects = ["deps"])

def imported_folders(targets):
    return depset(transitive = [t[_ImportsInfo].folders for t in targets if _ImportsInfo in t])

def files_of(targets):
    infos = [target[DefaultInfo] for target in targets]
    runfiles = [info.default_runfiles.files for info in infos if info.default_runfiles]
    return depset(transitive = [info.files for info in infos] + runfiles)

def search_path(files, folders):
    """Says where `folders` are for an action and for a test.

    Args:
      files: A depset of sources, some of which may be generated.
      folders: A list of (repository, folder) pairs.

    Returns:
      A struct of two lists of directories, `in_action` and `in_runfiles`.
    """
    roots = {}
    for file in files.to_list():
        roots.setdefault(file.owner.workspace_name, {})[file.root.path] = None
    in_action, in_runfiles = [], []
    for repository, folder in folders:
        for root in roots.get(repository, []):
            top = "external/" + repository if repository else ""
            in_action.append("/".join([part for part in (root, top, folder) if part]) or ".")
        in_runfiles.append("../{}/{}".format(repository, folder) if repository else folder or ".")
    return struct(in_action = in_action, in_runfiles = in_runfiles)
