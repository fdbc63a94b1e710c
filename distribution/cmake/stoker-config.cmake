# find_package(stoker) defines stoker::runtime, for stoker/model.h, and stoker::jit, which adds
# stoker/jit.h. Each brings LibTorch. That is the one in STOKER_TORCH, or that of an earlier
# find_package(Torch), or else whichever `stoker` finds.

if(TARGET stoker::runtime)
  return()
endif()

function(_stoker_define_targets)
  get_filename_component(installed "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../.." ABSOLUTE)
  set(command "${installed}/bin/stoker" build-runtime --json)
  if(STOKER_TORCH)
    list(APPEND command --torch "${STOKER_TORCH}")
  elseif(TORCH_INSTALL_PREFIX)
    list(APPEND command --torch "${TORCH_INSTALL_PREFIX}")
  endif()
  execute_process(COMMAND ${command} RESULT_VARIABLE status OUTPUT_VARIABLE report)
  if(NOT status EQUAL 0)
    set(stoker_FOUND FALSE PARENT_SCOPE)
    set(stoker_NOT_FOUND_MESSAGE
        "It has no runtime for your LibTorch. The reason is above." PARENT_SCOPE)
    return()
  endif()
  foreach(key prefix torch_headers torch_libraries)
    string(JSON ${key} GET "${report}" ${key})
  endforeach()

  # Asks again when PyTorch or Stoker is upgraded, or the runtime's copy is deleted.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${torch_libraries}/libc10.so"
               "${prefix}/lib/stoker/torch-version")

  # A copy would not find the NVRTC that is in the wheel's environment.
  add_executable(stoker::command IMPORTED)
  set_target_properties(stoker::command PROPERTIES IMPORTED_LOCATION "${installed}/bin/stoker")

  set(targets stoker::runtime stoker::jit)
  set(files libstoker.so libstoker_jit.so)
  foreach(target file IN ZIP_LISTS targets files)
    add_library(${target} SHARED IMPORTED)
    set_target_properties(${target} PROPERTIES
                          IMPORTED_LOCATION "${prefix}/lib/${file}" IMPORTED_SONAME ${file})
    target_compile_features(${target} INTERFACE cxx_std_20)
    target_include_directories(${target} INTERFACE "${prefix}/include" "${torch_headers}"
                               "${torch_headers}/torch/csrc/api/include")
    # PyPI's LibTorch exports a std::filesystem of its own, which crashes code that finds it first.
    # And libtorch.so, which nothing refers to, is what loads the CUDA half.
    target_link_options(${target} INTERFACE
                        "LINKER:--push-state,--no-as-needed,-lstdc++,-ltorch,--pop-state")
    target_link_directories(${target} INTERFACE "${torch_libraries}")
    target_link_libraries(${target} INTERFACE "${torch_libraries}/libtorch_cpu.so"
                          "${torch_libraries}/libc10.so")
  endforeach()
endfunction()

if(CMAKE_VERSION VERSION_LESS 3.19)
  set(stoker_FOUND FALSE)
  set(stoker_NOT_FOUND_MESSAGE "Stoker needs CMake 3.19 or newer.")
else()
  _stoker_define_targets()
endif()
