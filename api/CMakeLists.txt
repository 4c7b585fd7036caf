file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gradus_api_objects OBJECT ${sources})
target_link_libraries(gradus_api_objects PUBLIC gradus_train gradus_pipeline)
target_precompile_headers(gradus_api_objects REUSE_FROM gradus_support_headers)
set_source_files_properties(Base.cpp PROPERTIES COMPILE_DEFINITIONS GRADUS_VERSION="${PROJECT_VERSION}")

# The tables that are built on first use last as long as the process, so the code must stay loaded too.
target_link_options(gradus_api_objects INTERFACE LINKER:--wrap=__cxa_atexit LINKER:-z,nodelete)

# For a plug-in that holds the library itself, such as the Python module.
add_library(gradus_api STATIC EXCLUDE_FROM_ALL)
target_link_libraries(gradus_api PUBLIC gradus_api_objects)

add_library(gradus SHARED)
add_library(Gradus::gradus ALIAS gradus)
target_link_libraries(gradus PRIVATE gradus_api_objects)
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/gradus/*)
target_sources(gradus PUBLIC FILE_SET HEADERS BASE_DIRS ${PROJECT_SOURCE_DIR}/include FILES ${headers})
target_compile_features(gradus INTERFACE cxx_std_20)
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/gradus.map)
target_link_options(gradus PRIVATE LINKER:--version-script=${version_script} LINKER:--gc-sections LINKER:--as-needed
                                   LINKER:-Bsymbolic-functions)
set_target_properties(gradus PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib LINK_DEPENDS ${version_script})
