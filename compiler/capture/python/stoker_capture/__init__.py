"""The torch.export step: turns a module into the .pt2 archives that `stoker compile` reads.

declaration = Declaration.parse({"x": "f32[batch, 3]"}, {"batch": "1..64"})
archives = capture(module, declaration, Path("encoder.capture"))
"""

from stoker_capture.versions import importing_internals, warn_if_untested

with importing_internals():
    from stoker_capture.autocast import remember_autocast_requests
    from stoker_capture.declaration import Declaration
    from stoker_capture.errors import CaptureError
    from stoker_capture.variants import capture
warn_if_untested()

__all__ = ["CaptureError", "Declaration", "capture", "remember_autocast_requests"]
