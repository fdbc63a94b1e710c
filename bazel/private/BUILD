exports_files([
    "cc_model_main.cc",
    "embed.sh",
    "push.sh.tpl",
])
