#include "archive/intake/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

namespace caravan::archive::intake {

Spool::Spool(std::string folder) : folder_(std::move(folder)) {
  std::string path = folder_ + "/caravan-XXXXXX";
  file_ = storage::Descriptor(mkostemp(path.data(), O_CLOEXEC));
  if (!file_) storage::Fail("make a spool in", folder_);
  unlink(path.c_str());
}

Spool::Ticket Spool::Put(std::span<const std::string_view> pieces) {
  Ticket ticket;
  for (const std::string_view piece : pieces) ticket.bytes += std::ssize(piece);
  int64_t offset = ticket.offset = end_.fetch_add(ticket.bytes);
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      const ssize_t written = pwrite(file_.number(), piece.data(), piece.size(), offset);
      if (written < 0) storage::Fail("write to the spool in", folder_);
      piece.remove_prefix(written);
      offset += written;
    }
  }
  return ticket;
}

std::string Spool::Get(Ticket ticket) const {
  std::string bytes(ticket.bytes, '\0');
  for (int64_t done = 0; done < ticket.bytes;) {
    const ssize_t read =
        pread(file_.number(), &bytes[done], ticket.bytes - done, ticket.offset + done);
    if (read <= 0) storage::Fail("read the spool in", folder_, read < 0 ? errno : EIO);
    done += read;
  }
  return bytes;
}

void Spool::Free(Ticket ticket) {
  constexpr int kMode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
  if (fallocate(file_.number(), kMode, ticket.offset, ticket.bytes) == 0) freed_ += ticket.bytes;
}

}  // namespace caravan::archive::intake
