#include "proxy/files/media_type.h"

#include "proxy/http/field.h"

namespace outrider::files {
namespace {

struct MediaType {
  std::string_view extensions;
  std::string_view name;
};

// Built in, because a container has no /etc/mime.types.
constexpr MediaType kMediaTypes[] = {
    {"html,htm", "text/html; charset=utf-8"},
    {"css", "text/css; charset=utf-8"},
    {"js,mjs,cjs", "text/javascript; charset=utf-8"},
    {"txt,text,log", "text/plain; charset=utf-8"},
    {"md,markdown", "text/markdown; charset=utf-8"},
    {"csv", "text/csv; charset=utf-8"},
    {"tsv", "text/tab-separated-values; charset=utf-8"},
    {"ics", "text/calendar; charset=utf-8"},
    {"vtt", "text/vtt; charset=utf-8"},
    {"json,map", "application/json"},
    {"jsonld", "application/ld+json"},
    {"geojson", "application/geo+json"},
    {"webmanifest", "application/manifest+json"},
    {"yaml,yml", "application/yaml"},
    {"toml", "application/toml"},
    {"xml,xsd", "application/xml"},
    {"xsl,xslt", "application/xslt+xml"},
    {"xhtml", "application/xhtml+xml"},
    {"atom", "application/atom+xml"},
    {"rss", "application/rss+xml"},
    {"wasm", "application/wasm"},
    {"png", "image/png"},
    {"apng", "image/apng"},
    {"jpg,jpeg,jfif", "image/jpeg"},
    {"gif", "image/gif"},
    {"svg", "image/svg+xml"},
    {"webp", "image/webp"},
    {"avif", "image/avif"},
    {"jxl", "image/jxl"},
    {"heic", "image/heic"},
    {"ico", "image/vnd.microsoft.icon"},
    {"bmp", "image/bmp"},
    {"tif,tiff", "image/tiff"},
    {"woff2", "font/woff2"},
    {"woff", "font/woff"},
    {"ttf", "font/ttf"},
    {"otf", "font/otf"},
    {"eot", "application/vnd.ms-fontobject"},
    {"mp3", "audio/mpeg"},
    {"m4a", "audio/mp4"},
    {"aac", "audio/aac"},
    {"ogg,oga,opus", "audio/ogg"},
    {"wav", "audio/wav"},
    {"flac", "audio/flac"},
    {"weba", "audio/webm"},
    {"mp4,m4v", "video/mp4"},
    {"m4s", "video/iso.segment"},
    {"webm", "video/webm"},
    {"ogv", "video/ogg"},
    {"mov", "video/quicktime"},
    {"mpg,mpeg", "video/mpeg"},
    {"mkv", "video/x-matroska"},
    {"avi", "video/x-msvideo"},
    {"ts", "video/mp2t"},
    {"m3u8", "application/vnd.apple.mpegurl"},
    {"mpd", "application/dash+xml"},
    {"gltf", "model/gltf+json"},
    {"glb", "model/gltf-binary"},
    {"pdf", "application/pdf"},
    {"epub", "application/epub+zip"},
    {"rtf", "application/rtf"},
    {"doc", "application/msword"},
    {"xls", "application/vnd.ms-excel"},
    {"ppt", "application/vnd.ms-powerpoint"},
    {"docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"},
    {"xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"},
    {"pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation"},
    {"apk", "application/vnd.android.package-archive"},
    {"zip", "application/zip"},
    {"gz,tgz", "application/gzip"},
    {"zst", "application/zstd"},
    {"xz", "application/x-xz"},
    {"bz2", "application/x-bzip2"},
    {"7z", "application/x-7z-compressed"},
    {"tar", "application/x-tar"},
};

}  // namespace

std::string_view ExtensionOf(std::string_view path) {
  const size_t at = path.find_last_of("./");
  const bool has_one =
      at != std::string_view::npos && path[at] == '.' && !path.substr(0, at).ends_with('/');
  return has_one ? path.substr(at + 1) : "";
}

std::string_view MediaTypeOf(std::string_view path) {
  const std::string_view extension = ExtensionOf(path);
  for (const MediaType& type : kMediaTypes) {
    if (ListContains(type.extensions, extension)) return type.name;
  }
  return "application/octet-stream";
}

}  // namespace outrider::files
