# ./dev package DIR

(($# == 1)) || die "package takes one argument: the folder to write the archive and the wheel to"
distribute package "$(realpath -m "$1")"
