# What `cmake --install` and `cpack -G DEB` give: the tools, the library with its headers, and the manual.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(tools gradus-opt gradus-run gradus-train)
if(TARGET gradus-bundle)
  list(APPEND tools gradus-bundle)
endif()
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
# One path serves the build tree too. CMake would else pad that one's with an empty entry, which is the current folder.
set_target_properties(gradus-run gradus-train PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib};$ORIGIN/../lib"
                                                         BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS gradus ${tools} EXPORT GradusTargets FILE_SET HEADERS INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(docs ${CMAKE_INSTALL_DATAROOTDIR}/doc/gradus)
install(FILES README.md CHANGELOG.md DESTINATION ${docs})
install(FILES LICENSE DESTINATION ${docs} RENAME copyright)
install(DIRECTORY docs DESTINATION ${docs})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Gradus)
install(EXPORT GradusTargets NAMESPACE Gradus:: DESTINATION ${package})
write_basic_package_version_file(GradusConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/GradusConfig.cmake ${PROJECT_BINARY_DIR}/GradusConfigVersion.cmake DESTINATION ${package})

# Its paths are relative to the file itself, since the prefix may still change.
file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/gradus.pc.in gradus.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/gradus.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_NAME gradus)
  set(CPACK_PACKAGE_CONTACT "The Gradus project")
  set(CPACK_PACKAGE_DESCRIPTION "Gradus compiles a whole training step for the processor at hand, and runs it with no
Python and no libtorch. This package has the tools, and the library for C and C++.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS openmpi-bin)
  include(CPack)
endif()
