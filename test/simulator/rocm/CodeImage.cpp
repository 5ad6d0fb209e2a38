#include "test/simulator/rocm/CodeImage.h"

#include "hotshape/error.h"

#include "llvm/BinaryFormat/ELF.h"
#include "llvm/BinaryFormat/MsgPackDocument.h"

#include <cstring>

using namespace llvm;

namespace hotshape::simulator {
namespace {

/// All that comes before the metadata, which is the file's only note.
struct Headers {
  ELF::Elf64_Ehdr file;
  ELF::Elf64_Shdr nullSection, notes;
  ELF::Elf64_Nhdr note;
  std::array<char, 12> owner;
};
constexpr std::array<char, 12> kOwner = {"simulator"};

} // namespace

std::string CodeImage::write() const {
  msgpack::Document document;
  msgpack::MapDocNode &root = document.getRoot().getMap(true);
  root["chip"] = StringRef(chip);
  for (const auto &[name, code] : bitcode) {
    msgpack::MapDocNode kernel = document.getMapNode();
    kernel[".name"] = StringRef(name);
    kernel["bitcode"] = StringRef(code);
    root["amdhsa.kernels"].getArray(true).push_back(kernel);
  }
  std::string metadata;
  document.writeToBlob(metadata);
  Headers headers{
      .file = {.e_ident = {0x7F, 'E', 'L', 'F', ELF::ELFCLASS64, ELF::ELFDATA2LSB, 1},
               .e_shoff = offsetof(Headers, nullSection),
               .e_shentsize = sizeof(ELF::Elf64_Shdr),
               .e_shnum = 2},
      .notes = {.sh_type = ELF::SHT_NOTE, .sh_offset = offsetof(Headers, note), .sh_addralign = 4},
      .note = {kOwner.size(), static_cast<uint32_t>(metadata.size()), ELF::NT_AMDGPU_METADATA},
      .owner = kOwner};
  metadata.resize(alignTo(metadata.size(), 4));
  headers.notes.sh_size = sizeof(Headers) - offsetof(Headers, note) + metadata.size();
  return std::string(reinterpret_cast<const char *>(&headers), sizeof(headers)) + metadata;
}

CodeImage CodeImage::read(const void *image) {
  Headers headers{};
  std::memcpy(&headers, image, sizeof(headers));
  StringRef metadata(static_cast<const char *>(image) + sizeof(headers), headers.note.n_descsz);
  msgpack::Document document;
  if (headers.owner != kOwner || !document.readFromBlob(metadata, false))
    throw Error("the simulator runs only what its own hiprtc has made");
  msgpack::MapDocNode &root = document.getRoot().getMap();
  CodeImage result{root["chip"].getString().str()};
  for (msgpack::DocNode kernel : root["amdhsa.kernels"].getArray())
    result.bitcode[kernel.getMap()[".name"].getString().str()] =
        kernel.getMap()["bitcode"].getString();
  return result;
}

} // namespace hotshape::simulator
