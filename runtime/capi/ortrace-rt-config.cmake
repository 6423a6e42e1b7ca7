# find_package(ortrace-rt) gives the targets ortrace::rt and ortrace::rt_static.
# Paths are relative to this file, so that the build tree and any installation both work.
if(NOT TARGET ortrace::rt)
  get_filename_component(_ortrace_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(ortrace::rt SHARED IMPORTED)
  add_library(ortrace::rt_static STATIC IMPORTED)
  set_target_properties(ortrace::rt PROPERTIES
    IMPORTED_LOCATION "${_ortrace_prefix}/lib/libortrace_rt.so.1" IMPORTED_SONAME libortrace_rt.so.1)
  set_target_properties(ortrace::rt_static PROPERTIES
    IMPORTED_LOCATION "${_ortrace_prefix}/lib/libortrace_rt.a" INTERFACE_LINK_LIBRARIES -pthread)
  set_target_properties(ortrace::rt ortrace::rt_static PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_ortrace_prefix}/include")
  unset(_ortrace_prefix)
endif()
