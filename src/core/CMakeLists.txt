caravan_library(core PUBLIC Arrow::arrow_shared fmt::fmt Threads::Threads)
