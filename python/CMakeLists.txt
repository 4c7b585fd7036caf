# The package in build/python is the sources with the module beside them, so PYTHONPATH=build/python imports it.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(gradus_python NB_DOMAIN gradus NB_SUPPRESS_WARNINGS native/Arrays.cpp native/Module.cpp)
target_include_directories(gradus_python PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(gradus_python PRIVATE gradus_api)
target_link_options(gradus_python PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
set(package ${CMAKE_CURRENT_BINARY_DIR}/gradus)
set_target_properties(gradus_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
install(TARGETS gradus_python LIBRARY DESTINATION gradus COMPONENT python EXCLUDE_FROM_ALL)

file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/gradus gradus/*)
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/gradus/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
