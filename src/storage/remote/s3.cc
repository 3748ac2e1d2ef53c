#include <aws/core/utils/HashingUtils.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartRequest.h>
#include <fmt/format.h>

#include "core/names.h"
#include "storage/remote/backend.h"
#include "storage/remote/s3_client.h"

namespace caravan::storage {
namespace {

namespace model = Aws::S3::Model;
using Api = Aws::S3::S3Client;
using Aws::Http::HttpResponseCode;

/// The user metadata that tells whose write landed. An ETag is the same for the same bytes.
constexpr const char* kIdentity = "caravan-upload";
constexpr const char* kContentType = "application/octet-stream";

/// By name, since a missing bucket and a wrong address give a 404 too.
bool Says(const auto& outcome, std::string_view name) {
  return !outcome.IsSuccess() && outcome.GetError().GetExceptionName() == name;
}

bool Says(const auto& outcome, HttpResponseCode status) {
  return !outcome.IsSuccess() && outcome.GetError().GetResponseCode() == status;
}

Object ObjectOf(const auto& result, int64_t size) {
  const auto identity = result.GetMetadata().find(kIdentity);
  return {.size = size,
          .version = result.GetETag(),
          .identity = identity == result.GetMetadata().end() ? "" : identity->second};
}

void SetBody(auto& request, const Payload& payload) {
  using Aws::Utils::HashingUtils;
  const auto body = payload.Open();
  request.SetContentMD5(HashingUtils::Base64Encode(HashingUtils::CalculateMD5(*body)));
  request.SetContentLength(payload.size);
  request.SetContentType(kContentType);
  request.SetBody(body);
}

class S3 final : public Backend {
 public:
  explicit S3(std::string bucket) : bucket_(std::move(bucket)) {}

  [[nodiscard]] bool has_folders() const override { return false; }
  [[nodiscard]] int64_t usual_part_bytes() const override { return 16 << 20; }

  /// Asks for a byte, since a reply to HEAD cannot say what is missing or why it is denied.
  std::optional<Object> Stat(Attempt& attempt, const std::string& key) override {
    auto first = client_.Send(attempt, &Api::GetObject,
                              About<model::GetObjectRequest>(key).WithRange("bytes=0-0"));
    if (Says(first, "NoSuchKey")) return std::nullopt;
    if (Says(first, HttpResponseCode::REQUESTED_RANGE_NOT_SATISFIABLE)) {  // It is empty.
      auto head = client_.Send(attempt, &Api::HeadObject, About<model::HeadObjectRequest>(key));
      if (Says(head, HttpResponseCode::NOT_FOUND)) return std::nullopt;
      const auto& result = Require(attempt, head);
      return ObjectOf(result, result.GetContentLength());
    }
    const auto& result = Require(attempt, first);
    if (result.GetETag().empty()) FailAsStranger();
    const std::string& range = result.GetContentRange();
    return ObjectOf(result, range.empty() ? result.GetContentLength()
                                          : std::stoll(range.substr(range.rfind('/') + 1)));
  }

  Page List(Attempt& attempt, const ListRequest& wanted) override {
    const std::string prefix = wanted.folder.empty() ? "" : wanted.folder + '/';
    model::ListObjectsV2Request request;
    request.WithBucket(bucket_).WithPrefix(prefix).WithEncodingType(model::EncodingType::url);
    if (!wanted.deep) request.SetDelimiter("/");
    if (wanted.just_one) request.SetMaxKeys(2);  // The first may be the folder's own marker.
    if (!wanted.page.empty()) request.SetContinuationToken(wanted.page);
    if (!wanted.after.empty()) request.SetStartAfter(prefix + wanted.after);
    auto outcome = client_.Send(attempt, &Api::ListObjectsV2, request);
    const auto& result = Require(attempt, outcome);
    Page page{.next = result.GetIsTruncated() ? result.GetNextContinuationToken() : ""};
    if (result.GetName().empty() || (result.GetIsTruncated() && page.next.empty()))
      FailAsStranger();

    const auto add = [&](std::string key, Object object) {
      if (result.GetEncodingType() == model::EncodingType::url) {
        key = Aws::Utils::StringUtils::URLDecode(key.c_str());
      }
      if (key.ends_with("_$folder$") && object.size == 0) return;  // Hadoop's old folder marker.
      object.name = key.substr(prefix.size());
      if (!wanted.just_one && ('/' + object.name).find("//") != std::string::npos) {
        throw Error(fmt::format("the key {} has two slashes in a row", Excerpt(key)), "rename it");
      }
      object.is_folder = key.ends_with('/');
      if (object.name.ends_with('/')) object.name.pop_back();
      page.objects.push_back(std::move(object));
    };
    for (const auto& file : result.GetContents()) {
      add(file.GetKey(), {.size = file.GetSize(), .version = file.GetETag()});
    }
    for (const auto& folder : result.GetCommonPrefixes()) add(folder.GetPrefix(), {});
    return page;
  }

  std::optional<std::string> Get(Attempt& attempt, const std::string& key,
                                 const std::optional<Range>& range) override {
    auto request = About<model::GetObjectRequest>(key);
    if (range) {
      request.SetRange(
          fmt::format("bytes={}-{}", range->offset, range->offset + range->length - 1));
      request.SetIfMatch(range->version);
    }
    request.SetResponseStreamFactory([size = range ? range->length : 0] {
      std::string room;
      room.reserve(size);
      return Aws::New<std::stringstream>("caravan", std::move(room));
    });
    auto outcome = client_.Send(attempt, &Api::GetObject, request);
    if (Says(outcome, "NoSuchKey") || Says(outcome, HttpResponseCode::PRECONDITION_FAILED)) {
      return std::nullopt;
    }
    const auto& result = Require(attempt, outcome);
    if (result.GetETag().empty()) FailAsStranger();
    return std::move(dynamic_cast<std::stringstream&>(result.GetBody())).str();
  }

  void Remove(Attempt& attempt, const std::string& key) override {
    auto outcome =
        client_.Send(attempt, &Api::DeleteObject, About<model::DeleteObjectRequest>(key));
    if (!Says(outcome, "NoSuchKey")) Require(attempt, outcome);
  }

  Draft Begin(Attempt& attempt, const std::string& key, const std::string& /*scratch*/,
              bool /*many_parts*/) override {
    const std::string identity = RandomId();
    auto request = About<model::CreateMultipartUploadRequest>(key);
    request.AddMetadata(kIdentity, identity).SetContentType(kContentType);
    auto outcome = client_.Send(attempt, &Api::CreateMultipartUpload, request);
    return {key, Require(attempt, outcome).GetUploadId(), identity};
  }

  std::string SendPart(Attempt& attempt, const std::string& key, const std::string& id, int number,
                       const Payload& payload) override {
    auto request = About<model::UploadPartRequest>(key);
    SetBody(request.WithUploadId(id).WithPartNumber(number), payload);
    auto outcome = client_.Send(attempt, &Api::UploadPart, request);
    return Require(attempt, outcome).GetETag();
  }

  Landing Complete(Attempt& attempt, const Draft& draft, bool replace) override {
    model::CompletedMultipartUpload parts;
    for (int number = 0; const std::string& receipt : draft.parts) {
      parts.AddParts(model::CompletedPart().WithPartNumber(++number).WithETag(receipt));
    }
    auto request = About<model::CompleteMultipartUploadRequest>(draft.key);
    request.WithUploadId(draft.id).SetMultipartUpload(std::move(parts));
    return Land(attempt, &Api::CompleteMultipartUpload, request, replace);
  }

  void Abandon(Attempt& attempt, const Draft& draft) override {
    auto outcome =
        client_.Send(attempt, &Api::AbortMultipartUpload,
                     About<model::AbortMultipartUploadRequest>(draft.key).WithUploadId(draft.id));
    if (!Says(outcome, "NoSuchUpload")) Require(attempt, outcome);
  }

  Landing Put(Attempt& attempt, const std::string& key, const Payload& payload,
              const std::string& identity, bool replace) override {
    auto request = About<model::PutObjectRequest>(key);
    SetBody(request.AddMetadata(kIdentity, identity), payload);
    return Land(attempt, &Api::PutObject, request, replace);
  }

 private:
  template <typename Request>
  [[nodiscard]] Request About(const std::string& key) const {
    Request request;
    request.WithBucket(bucket_).SetKey(key);
    return request;
  }

  template <typename Result>
  const Result& Require(const Attempt& attempt,
                        const Aws::Utils::Outcome<Result, Aws::S3::S3Error>& outcome) {
    if (!outcome.IsSuccess()) client_.Fail(attempt, outcome.GetError());
    return outcome.GetResult();
  }

  Landing Land(Attempt& attempt, auto operation, auto& request, bool replace) {
    if (!replace) request.SetIfNoneMatch("*");
    const auto outcome = client_.Send(attempt, operation, request);
    if (Says(outcome, HttpResponseCode::PRECONDITION_FAILED)) return Landing::kTaken;
    if (Says(outcome, "NoSuchUpload")) return Landing::kGone;
    // The status of a long request is sent before its outcome is known.
    if (Require(attempt, outcome).GetETag().empty()) throw Transient("the reply has no ETag", true);
    return Landing::kDone;
  }

  [[noreturn]] static void FailAsStranger() {
    throw Error("the server's reply is not one of S3's", "check AWS_ENDPOINT_URL");
  }

  std::string bucket_;
  S3Client client_;
};

}  // namespace

std::unique_ptr<Backend> OpenS3(const Url& url) { return std::make_unique<S3>(url.authority); }

}  // namespace caravan::storage
