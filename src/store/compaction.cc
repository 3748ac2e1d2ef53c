#include "store/compaction.h"

#include "changes/difference.h"
#include "store/rows.h"

namespace caravan::store {

std::vector<Head> RebaseLongChains(Store& store, std::span<const Head> heads, int64_t max_chain,
                                   Job& job) {
  std::vector<Head> rebased;
  std::unique_ptr<Lease> reading;
  std::optional<Author> author;
  for (const Head& head : heads) {
    if (head.links <= max_chain || head.dropped) continue;
    if (!author) {
      reading = Lease::TryToRead(store.folder(), store.state().version);
      author.emplace(store);
    }
    const std::vector<Entry> chain = store.Chain(head);
    Entry base = chain.back();
    base.kind = Entry::Kind::kSnapshot;
    base.changes.clear();
    base.parts = {{.proof = base.proof, .files = author->Write(ReadTable(store, chain, job), job)}};
    if (base.diff) base.diff->table = {};
    try {
      author->Commit({.command = "rebase", .rebases = {{base, head.base, std::ssize(chain) - 1}}});
      rebased.push_back(head);
    } catch (const Conflict&) {
      author->Discard(base.files());  // It has a newer base by now.
    }
  }
  return rebased;
}

std::optional<Changes> FindChanges(const Store& store, Author& author, const Head& head,
                                   const std::vector<File>& fresh,
                                   const std::vector<std::string>& key, Job& job) {
  Job comparing(job, job.limits());
  int64_t rows = 0;
  for (const File& file : fresh) rows += file.rows;
  try {
    const std::vector<Entry> chain = store.Chain(head);
    const Table table = store.TableOf(chain.back());
    if (!CanHaveChanges(table)) return std::nullopt;
    const auto step = changes::Difference([&] { return ReadTable(store, chain, comparing); },
                                          [&] { return ReadFiles(store, table, fresh, comparing); },
                                          rows, key, comparing);
    if (step) return Changes{step->set, author.Write(step->rows(), comparing)};
  } catch (const changes::Contradiction&) {  // NOLINT(bugprone-empty-catch): the key is not unique.
  } catch (const Damage& damage) {
    job.Note(std::string(damage.what()) + "; " + head.name.label() + " has a whole new snapshot");
  }
  return std::nullopt;
}

}  // namespace caravan::store
