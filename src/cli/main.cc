#include "cli/program.h"

int main(int argc, char** argv) { return caravan::cli::RunProgram(argc, argv); }
