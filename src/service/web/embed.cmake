# Writes OUTPUT, a C++ source whose FindFile() gives each of FILES by its name. See files.h.
set(cases "")
foreach(file IN LISTS FILES)
  cmake_path(GET file FILENAME name)
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND cases "  if (name == \"${name}\") return \"${escaped}\"sv;\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"service/web/files.h\"

using namespace std::string_view_literals;

std::optional<std::string_view> caravan::service::web::FindFile(std::string_view name) {
${cases}  return std::nullopt;
}
")
