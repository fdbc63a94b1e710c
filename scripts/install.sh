# ./dev install PREFIX

(($# == 1)) || die "install takes one argument: the folder to install into"
prefix=$(realpath -m "$1")
distribute install "$own_prefix" "$prefix"
say "Installed $prefix/bin/stoker"
