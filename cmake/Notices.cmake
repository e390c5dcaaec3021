# Puts the licence notices of all that a wheel holds into its folder .dist-info/licenses.

set(AD_NOTICES "" CACHE PATH "A folder of further notices, for parts that are not Debian's")

set(notices ${SKBUILD_METADATA_DIR}/licenses)
# LLVM's file covers MLIR too, and lists the code of others inside them. GCC's covers the parts of
# libgcc and libstdc++ that are linked in.
set(names LLVM zstd GCC Apache-2.0 GPL-3)
set(files doc/libllvm22/copyright doc/libzstd-dev/copyright doc/libgcc-s1/copyright
          common-licenses/Apache-2.0 common-licenses/GPL-3)
foreach(name file IN ZIP_LISTS names files)
  if(EXISTS /usr/share/${file})
    file(REAL_PATH /usr/share/${file} file)
    install(FILES ${file} DESTINATION ${notices} RENAME ${name}.txt COMPONENT python)
  else()
    message(WARNING "The wheel will lack the notice of ${name}: /usr/share/${file} is absent")
  endif()
endforeach()

# The headers of these two are compiled into the extension.
foreach(name pybind11 numpy)
  execute_process(COMMAND ${Python_EXECUTABLE} -c [[
import importlib.metadata, sys
files = [f for f in importlib.metadata.files(sys.argv[1]) if f.name.startswith("LICENSE")]
print(min(files, key=lambda f: (".dist-info" not in f.parts[0], len(f.parts))).locate(), end="")
]] ${name} OUTPUT_VARIABLE file COMMAND_ERROR_IS_FATAL ANY)
  install(FILES ${file} DESTINATION ${notices} RENAME ${name}.txt COMPONENT python)
endforeach()

if(AD_NOTICES)
  install(DIRECTORY ${AD_NOTICES}/ DESTINATION ${notices} COMPONENT python)
endif()
