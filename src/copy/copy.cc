#include "copy/copy.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "copy/casts.h"
#include "copy/on_segments.h"
#include "copy/rejects.h"
#include "copy/stored_tables.h"
#include "core/error.h"
#include "core/pump.h"
#include "pg/url.h"
#include "storage/storage.h"

namespace caravan::copy {
namespace {

using warehouse::Warehouse;

void RequireSense(const CopyRequest& request) {
  const auto refuse_if = [](bool wrong, const std::string& message) {
    if (wrong) throw Error(ErrorKind::kUsage, message);
  };
  const bool to_database = pg::IsDatabaseUrl(request.to);
  const files::WriteOptions& write = request.write;
  refuse_if(to_database &&
                (write.file_size != 0 || !write.partition_by.empty() || !write.compression.empty()),
            "--file-size, --partition-by and --compression are for writing files");
  const warehouse::LoadOptions& load = request.load;
  refuse_if(!to_database && (!load.distributed_by.empty() || load.reference ||
                             !load.colocate_with.empty() || !load.with.empty()),
            "--distributed-by, --reference, --colocate-with and --with are for creating tables");
  refuse_if(request.load.truncate && (request.mode != Mode::kReplace || !to_database),
            "--truncate goes with --mode replace, into a table");
  refuse_if(pg::IsDatabaseUrl(request.from) && !request.selection.query.empty() &&
                !request.choice.tables.empty(),
            "--query takes the place of --table; name the target with --into");
  for (const std::string& place : {request.from, request.to}) {
    std::error_code ignored;
    refuse_if(
        !request.rejects.empty() && (request.rejects == place ||
                                     std::filesystem::equivalent(request.rejects, place, ignored)),
        "--rejects needs a file of its own");
  }
}

/// Rows take more room in a table than in a file, and a stream of unknown length may be any size.
int64_t LikelyTableBytes(int64_t file_bytes) {
  return file_bytes == 0 ? std::numeric_limits<int64_t>::max() : 4 * file_bytes;
}

/// Where one end is a cluster, its route is the one worth knowing.
Route RouteOf(const Transfer& transfer) {
  const Route from = transfer.source->route();
  const Route to = transfer.sink->route();
  if (from.name.empty() && to.name.empty()) return {"files", "from file to file"};
  return from.name.empty() || (from.name == "copy" && !to.name.empty()) ? to : from;
}

/// Owns both ends. Its members die in an order that abandons whatever was not published.
class Copier {
 public:
  Copier(CopyRequest request, Job& job)
      : request_(std::move(request)),
        job_(job),
        casts_(request_.casts, pg::IsDatabaseUrl(request_.to)) {
    if (request_.on_segments) on_segments_.emplace(request_, job_);
    if (pg::IsDatabaseUrl(request_.to)) to_ = Warehouse::Open(request_.to, request_.access, job_);
    if (pg::IsDatabaseUrl(request_.from)) {
      OpenTables();
    } else if (storage::Inspect(request_.from, job_.stop_token()).shape !=
               storage::Shape::kFolder) {
      OpenFiles();
    } else if (archive::IsArchive(request_.from, job_)) {
      OpenArchive();
    } else {
      IsStore(request_.from, job_) ? OpenStore() : OpenFiles();
    }
    if (request_.moment && !store_)
      throw Error(ErrorKind::kUsage, "--version and --at are for reading a store");
    casts_.RequireAllUsed();
    OpenSinks();
    if (!request_.rejects.empty()) rejects_.emplace(request_.rejects, request_.max_rejects, job_);
  }

  std::vector<CopiedTable> Run() {
    if (request_.dry_run) return Report();
    if (rejects_) rejects_->Start();
    on_segments_ ? on_segments_->Move(transfers_) : Pump(transfers_, job_);
    std::vector<CopiedTable> report = Report();
    // The source's locks could hold up the publishing.
    for (Transfer& transfer : transfers_) transfer.source.reset();
    job_.ThrowIfCancelled();
    if (rejects_) rejects_->Publish();
    destination_->Publish();
    return report;
  }

 private:
  void OpenTables() {
    from_ = Warehouse::Open(request_.from, request_.access, job_);
    request_.selection.rows_only = !to_;
    for (auto& source : from_->OpenSources(request_.choice, request_.selection)) {
      const TableName name = source->table().name;
      Add(std::move(source), name);
    }
  }

  void OpenStore() {
    if (on_segments_) throw Error(ErrorKind::kUsage, "--on-segments cannot read a store");
    store_.emplace(request_.from, request_.moment, job_);
    for (const store::Head& head : store_->Choose(request_.choice)) {
      Add(store_->Open(head, request_.selection),
          request_.selection.query.empty() ? head.name : TableName());
    }
    if (transfers_.empty()) throw Error(fmt::format("{} has no tables to copy", request_.from));
    if (transfers_.size() > 1 && !request_.selection.query.empty()) {
      throw Error(ErrorKind::kUsage, "--query reads one table of a store, as t",
                  "choose it with --table");
    }
  }

  void OpenArchive() {
    if (on_segments_) throw Error(ErrorKind::kUsage, "--on-segments cannot read an archive");
    // As for a file, --table names the target.
    if (request_.into.empty() && request_.choice.tables.size() == 1)
      request_.into = request_.choice.tables.front();
    scan_ = std::make_shared<archive::Scan>();
    auto source = archive::OpenSource(request_.from, request_.selection, scan_, job_);
    const TableName name = source->table().name;
    Add(std::move(source), name);
  }

  void OpenFiles() {
    for (const files::FileSet& set : request_.FindFiles(job_.stop_token())) {
      if (on_segments_) on_segments_->AddFiles(set);
      files::ReadOptions options = request_.ReadAs(request_.from_format());
      options.cast = [this](Table& table) { casts_.Apply(table); };
      const TableName name = request_.TargetName(set.name);
      if (to_ && !name.name.empty() && request_.mode != Mode::kCreate &&
          request_.mode != Mode::kRecreate) {
        options.target = to_->Describe(name);
      }
      Add(files::OpenSource(set, options, job_), set.name);
    }
  }

  void Add(std::shared_ptr<Source> source, const TableName& name) {
    source = casts_.Apply(std::move(source), job_);
    Table& target = targets_.emplace_back(source->table());
    target.name = request_.TargetName(name);
    target.weight = from_ || store_ ? source->weight()
                                    : std::max(target.weight, LikelyTableBytes(source->weight()));
    if (to_ && target.name.name.empty()) {
      throw Error(ErrorKind::kUsage, "the target table has no name", "give it one with --into");
    }
    if (!to_ && !request_.key.empty()) {
      target.primary_key = target.Select(request_.key).column_names();
    }
    transfers_.push_back({std::move(source)});
  }

  void OpenSinks() {
    request_.RequireOneIfRenamed(transfers_.size());
    destination_ = to_ ? OpenDatabase() : OpenPath();
    for (size_t i = 0; i < transfers_.size(); ++i) {
      Transfer& transfer = transfers_[i];
      transfer.sink = destination_->OpenSink(targets_[i]);
      if (on_segments_) OnSegments::RequireTaken(RouteOf(transfer));
      const std::string& route = request_.access.route;
      if (!route.empty() && transfer.source->route().name != route &&
          transfer.sink->route().name != route) {
        throw Error(fmt::format("neither {} nor {} has the route {}", transfer.source->label(),
                                transfer.sink->label(), route),
                    "leave --route out, and the fastest is taken");
      }
    }
  }

  std::unique_ptr<Destination> OpenDatabase() {
    warehouse::LoadOptions options = request_.load;
    options.mode = request_.mode;
    options.key = request_.key;
    options.keeps_rejects = !request_.rejects.empty();
    const auto may_be_read = [this](const Table& target) {
      return std::ranges::any_of(transfers_, [&](const Transfer& each) {
        return each.source->table().name.name == target.name.name;
      });
    };
    options.lock_late = from_ && from_->identity() == to_->identity() &&
                        (options.truncate || std::ranges::any_of(targets_, may_be_read));
    return to_->OpenDestination(options);
  }

  std::unique_ptr<Destination> OpenPath() {
    files::WriteOptions options = request_.write;
    options.kind = request_.to_format();
    options.csv = request_.csv;
    options.mode = request_.mode;
    const bool is_one_file = request_.to == "-" || files::FileKind::OfPath(request_.to);
    if (is_one_file && transfers_.size() > 1) {
      throw Error(
          ErrorKind::kUsage,
          fmt::format("{} can hold one table, but there are {}", request_.to, transfers_.size()),
          "choose one with --table, or copy to a folder");
    }
    options.many_tables = !is_one_file && request_.names_many_tables();
    return files::OpenDestination(request_.to, options, job_);
  }

  [[nodiscard]] std::vector<CopiedTable> Report() const {
    std::vector<CopiedTable> report;
    report.reserve(transfers_.size());
    for (const Transfer& transfer : transfers_) {
      const Source& source = *transfer.source;
      report.push_back({source.label(), transfer.sink->label(), RouteOf(transfer),
                        source.table().columns, source.weight(), transfer.staged, scan_});
    }
    return report;
  }

  CopyRequest request_;
  Job& job_;
  Casts casts_;
  std::optional<RejectsFile> rejects_;
  std::optional<OnSegments> on_segments_;
  std::optional<StoredTables> store_;
  std::shared_ptr<archive::Scan> scan_;
  std::unique_ptr<Warehouse> from_;
  std::unique_ptr<Warehouse> to_;
  std::unique_ptr<Destination> destination_;
  std::vector<Table> targets_;
  std::vector<Transfer> transfers_;
};

}  // namespace

bool IsMirroring(const CopyRequest& request, Job& job) {
  if (pg::IsDatabaseUrl(request.to) || request.to == "-" || !IsStore(request.from, job))
    return false;
  const Selection& rows = request.selection;
  const files::WriteOptions& write = request.write;
  const bool takes_all = request.choice.tables.empty() && request.choice.excluded.empty() &&
                         !request.moment && rows.columns.empty() && rows.where.empty() &&
                         rows.query.empty() && request.casts.empty() && !request.format &&
                         write.partition_by.empty() && write.compression.empty() &&
                         write.file_size == 0;
  if (!IsStore(request.to, job)) return takes_all && !files::FileKind::OfPath(request.to);
  if (takes_all) return true;
  throw Error(ErrorKind::kUsage,
              "a store is copied to another whole, with every table and version");
}

std::vector<CopiedTable> Copy(CopyRequest request, Job& job) {
  RequireSense(request);
  return Copier(std::move(request), job).Run();
}

}  // namespace caravan::copy
