#pragma once

namespace caravan::cli {

/// Parses the command line, runs the command, prints any error, and returns the exit code.
int RunProgram(int argc, char** argv);

}  // namespace caravan::cli
