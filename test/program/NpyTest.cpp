// NumPy's own files are read in test/python.
#include "test/support/Harness.h"

#include <fstream>

namespace hotshape::test {
namespace {

Tensor readBytes(const std::string &bytes) {
  std::filesystem::path file = scratchFolder() / "bytes.npy";
  std::ofstream(file, std::ios::binary) << bytes;
  return readNpy(file);
}

std::string npyFile(const std::string &type, const std::string &shape, const std::string &data) {
  std::string header = "{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + "}\n";
  return std::string("\x93NUMPY\1") + '\0' + static_cast<char>(header.size()) + '\0' + header +
         data;
}

TEST(Npy, ReadsWhatItWrites) {
  for (ElementType type : {Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64})
    for (const Shape &shape : {Shape{}, Shape{0, 3}, Shape{5}, Shape{2, 3, 4}}) {
      Tensor written = Tensor::generate(type, shape);
      writeNpy(scratchFolder() / "x.npy", written);
      EXPECT_EQ(compare(readNpy(scratchFolder() / "x.npy"), written, 0).difference, "");
    }
}

TEST(Npy, NamesWhatIsWrong) {
  auto refuses = [](const std::string &bytes, const std::string &message) {
    EXPECT_THAT([&] { readBytes(bytes); }, failsWith("bytes.npy: " + message));
  };
  refuses("1,2,3\n", "this is not a .npy file");
  refuses("PK\3\4", "this is a .npz archive");
  refuses(npyFile("'<c8'", "()", ""), "its elements are of type '<c8'");
  refuses(npyFile("[('a', '<f4')]", "()", ""), "its header has no usable 'descr'");
  refuses(npyFile("'<f4'", "(2, x)", ""), "its shape (2, x) is malformed");
  refuses(npyFile("'<f4'", "(9999999999, 9999999999)", ""), "the element count of");
  refuses(npyFile("'<f4'", "(1000000000,)", "abcd"), "the shape [1000000000] needs 4000000000");
}

TEST(Npy, RefusesEveryTruncation) {
  std::string whole = npyFile("'>i2'", "(2L,)", "\1\2\3\4");
  EXPECT_THAT(readBytes(whole).toValues(), testing::ElementsAre(0x102, 0x304));
  for (size_t length = 0; length < whole.size(); ++length)
    EXPECT_THROW(readBytes(whole.substr(0, length)), Error) << length;
}

} // namespace
} // namespace hotshape::test
