# Debian's /lib is a link into /usr, and the prefix is worked out from the path of the targets' file.
get_filename_component(Gradus_TARGETS_FILE ${CMAKE_CURRENT_LIST_DIR}/GradusTargets.cmake REALPATH)
include(${Gradus_TARGETS_FILE})
