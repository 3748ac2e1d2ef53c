caravan_library(service PUBLIC caravan_core PRIVATE nlohmann_json::nlohmann_json)
