"""For the scripts that the rules write. Skylib has the same, but would be a download."""

def quote(word):
    return "'" + word.replace("'", "'\\''") + "'"
