# ./dev bench [ARGS]

activate_stoker
exec python "$root/benchmarks/compile_time.py" "$@"
