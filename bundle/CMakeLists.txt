# A bundle holds the runtime as machine code for its own target, so the tool holds it as bitcode for each. Only Clang
# makes that, whatever compiles the rest.
find_program(GRADUS_BITCODE_COMPILER NAMES clang HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH)
if(NOT GRADUS_BITCODE_COMPILER)
  message(NOTICE "gradus-bundle is not built, since there is no clang in ${LLVM_TOOLS_BINARY_DIR}")
  return()
endif()

file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.cpp ${PROJECT_SOURCE_DIR}/interpreter/runtime/*.cpp)
list(TRANSFORM runtime_sources REPLACE "(.+)" "#include \"\\1\"\n" OUTPUT_VARIABLE inclusions)
list(JOIN inclusions "" inclusions)
file(CONFIGURE OUTPUT runtime.cpp CONTENT "${inclusions}")
set(aarch64_flags -mno-outline-atomics) # Those would be calls into the compiler's library.
foreach(arch x86_64 aarch64)
  add_custom_command(
    OUTPUT ${arch}.bc
    DEPFILE ${arch}.d
    COMMAND ${GRADUS_BITCODE_COMPILER} --no-default-config --target=${arch}-linux-gnu ${${arch}_flags} -std=c++20 -O2
            -fPIC -ffreestanding -nostdlibinc -fno-exceptions -fno-rtti -fno-stack-protector -I${PROJECT_SOURCE_DIR}
            -MD -MF ${arch}.d -emit-llvm -c runtime.cpp -o ${arch}.bc
    VERBATIM)
  list(APPEND bitcode ${CMAKE_CURRENT_BINARY_DIR}/${arch}.bc)
endforeach()

llvm_map_components_to_libnames(llvm_libraries x86codegen x86asmparser aarch64codegen aarch64asmparser bitreader)
gradus_layer(bundle EMITS_CODE USES gradus_train gradus_flags ${llvm_libraries})
set_source_files_properties(Bitcode.cpp PROPERTIES OBJECT_DEPENDS "${bitcode}"
                            COMPILE_DEFINITIONS GRADUS_BITCODE_DIR="${CMAKE_CURRENT_BINARY_DIR}")
target_sources(gradus_bundle PRIVATE ${bitcode})

# Nothing links this. It holds the runtime to the system's real headers, and gives the linter its commands.
add_subdirectory(runtime)
