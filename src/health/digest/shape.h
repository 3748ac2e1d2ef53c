#pragma once

#include <string>
#include <string_view>

namespace caravan::health::digest {

/// Replaces `shape` by the statement in lower case and with regular spacing, without its comments,
/// with `?` for each literal and parameter, and with `...` for a list of them.
///
/// Any text will do. Where it is not certain what is a literal, the shape ends with `? …`.
void MakeShape(std::string_view sql, std::string& shape);

/// `select …`: all that may be shown of a statement in which any name may be a value in the wrong
/// quotes, or in none.
std::string VerbOf(std::string_view sql);

/// Whether a shape reads system catalogs and nothing else.
bool ReadsOnlyCatalog(std::string_view shape);

/// Whether a statement is fit to be shown with its literals: it reads or changes rows, and speaks
/// of no password.
bool MayShowLiterals(std::string_view sql);

}  // namespace caravan::health::digest
