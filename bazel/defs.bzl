"""Stoker's public rules. docs/bazel-rules.md is their manual."""

load("//bazel/private:cc_model.bzl", "declare_tracer")
load("//bazel/private:model.bzl", _model = "stoker_model")
load("//bazel/private:model_test.bzl", _model_test = "stoker_model_test")
load("//bazel/private:providers.bzl", _StokerModelInfo = "StokerModelInfo", _StokerReleaseInfo = "StokerReleaseInfo")
load("//bazel/private:release.bzl", "stoker_push", _release = "stoker_release")
load("//bazel/private:toolchain.bzl", _toolchain = "stoker_toolchain")

StokerModelInfo = _StokerModelInfo
StokerReleaseInfo = _StokerReleaseInfo
stoker_toolchain = _toolchain

def stoker_model(
        name,
        factory = None,
        exported = None,
        cc_model = None,
        srcs = [],
        deps = [],
        data = [],
        imports = [],
        inputs = {},
        dims = {},
        flags = {},
        archs = None,
        hot_shapes = [],
        weights = None,
        **kwargs):
    """Compiles a PyTorch model into the bundle `<name>.stk`.

        stoker_model(
            name = "encoder",
            srcs = ["encoder.py"],
            factory = "encoder:create",
            inputs = {"input_ids": "i64[batch, seq]"},
            dims = {"batch": "1..64", "seq": "1..512"},
        )

    Args:
      name: The target, and the bundle's stem.
      factory: "module:function". The function takes nothing and returns a `torch.nn.Module`.
      exported: A .pt2 file from `torch.export.save`, in place of a factory.
      cc_model: A `cc_library` that defines `stoker_model()`, in place of a factory.
      srcs: The factory's Python files.
      deps: Targets with further Python files, such as a `py_library` or a `filegroup`.
      data: Files that the factory reads.
      imports: Folders to add to Python's search path, relative to this package.
      inputs: A type, a value or a name from `dims` for each parameter of `forward()`, by name.
      dims: A range for each named size. It includes both ends.
      flags: Values of module attributes or arguments that get a variant each, such as
        {"use_det": ["False", "True"]}.
      archs: The GPU architectures to compile for. By default, those of --@stoker//:archs.
      hot_shapes: Shapes that get kernels of their own, such as "batch=1,seq=128".
      weights: A .safetensors file to write the factory's own weights to.
      **kwargs: The attributes that all rules have.
    """
    _model(
        name = name,
        bundle = name + ".stk",
        factory = factory,
        exported = exported,
        tracer = declare_tracer(name, cc_model, kwargs) if cc_model else None,
        srcs = srcs,
        deps = deps,
        data = data,
        imports = imports,
        inputs = inputs,
        dims = dims,
        flags = flags,
        archs = archs,
        default_archs = archs == None,
        hot_shapes = hot_shapes,
        weights = weights,
        **kwargs
    )

def stoker_model_test(name, model, device = "sim", shapes = [], values = {}, **kwargs):
    """Checks that a model's bundle matches eager PyTorch, with random weights and inputs.

        stoker_model_test(name = "encoder_test", model = ":encoder")

    Args:
      name: The test.
      model: A `stoker_model`.
      device: "sim" for the simulator, which needs no GPU, or "cuda" or "cuda:N".
      shapes: Shapes such as "batch=3,seq=7", in place of the ends of each range.
      values: A range for each integer input that needs one, such as {"labels": "0..9"}.
      **kwargs: The attributes that all tests have.
    """
    _model_test(
        name = name,
        model = model,
        device = device,
        shapes = shapes,
        values = values,
        **kwargs
    )

def stoker_release(name, models, weights = {}, release_name = None, **kwargs):
    """Gathers models into a release. `bazel run :<name>.push -- --tag TAG` uploads it.

        stoker_release(
            name = "search",
            models = [":encoder"],
            weights = {":encoder": "encoder.safetensors"},
        )

    Args:
      name: The target, which builds the bundles and the weights.
      models: `stoker_model` targets. Each keeps its target's name in the release.
      weights: A checkpoint to include for any of the models: a .safetensors or .pt2 file, or a
        `filegroup` of shards with their index.
      release_name: [NAMESPACE/]NAME on the server, if that is not `name`.
      **kwargs: The attributes that all rules have.
    """
    users = {}
    for model, checkpoint in weights.items():
        label = str(native.package_relative_label(model))
        users.setdefault(native.package_relative_label(checkpoint), []).append(label)
    _release(
        name = name,
        models = models,
        weights = {checkpoint: "\n".join(labels) for checkpoint, labels in users.items()},
        **kwargs
    )
    stoker_push(name = name + ".push", release = name, release_name = release_name or name, **kwargs)
