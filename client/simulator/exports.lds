{
  global:
    cu[A-Z]*;
    stoker_sim_*;
    __wrap_*;
  local:
    *;
};
