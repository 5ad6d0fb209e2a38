// Asynchronous copies and their barriers, as inline PTX.
#include "passes/tile/Ptx.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace hotshape {
namespace {

Value wordOf(TileLowering &lowering, const SizeExpr &value) {
  return lowering.b.resize(lowering.indices.emit(value), lowering.b.getI32Type());
}

/// The address in shared memory, the tensor map, and the corner.
template <typename BoxOp>
SmallVector<Value> boxOperands(TileLowering &lowering, BoxOp op) {
  Frame &b = lowering.b;
  Site site(lowering, op);
  auto global = dyn_cast<BlockArgument>(op.getGlobal());
  if (!global)
    throw Error("a box must lie in one of the kernel's buffers");
  auto toHost = [&](ArrayRef<SizeExpr> sizes) {
    auto list = llvm::map_to_vector(sizes, [&](const SizeExpr &size) { return b.toHost(size); });
    return std::vector(list.begin(), list.end());
  };
  tile::BufferType shared = op.getShared().getType();
  TensorMap map{*hs::toElementType(shared.getElementType()),
                b.toHost(op.getBase()),
                toHost(op.getSizes()),
                toHost(op.getStrides()),
                op.getBox().vec(),
                shared.getSwizzle()};
  SmallVector<Value> operands = {
      toWord(b, lowering.address(op.getShared(), site.at(op.getSharedOffset()))),
      b.parameter(
          {KernelArgument::Kind::TensorMap, static_cast<int>(global.getArgNumber()), 0, map})};
  for (const SizeExpr &position : op.getCorner())
    operands.push_back(wordOf(lowering, site.at(position)));
  return operands;
}

} // namespace

void lower(TileLowering &lowering, tile::StageOp op) {
  Frame &b = lowering.b;
  Site site(lowering, op, Layout::parse(op.getLayout().getDigits()));
  int64_t bytes = site.width() * tile::bytesOf(op.getSource().getType().getElementType());
  auto firstLane = [&](const SizeExpr &expr) { return lowering.indices.inLane(expr, 0); };
  for (int64_t pack = 0; pack < site.packCount(); ++pack) {
    SizeList guards = site.guardsAt(op.getGuards(), pack).value_or(SizeList{-1});
    Value length = b.integer(b.getI32Type(), bytes);
    if (Value holds = lowering.indices.allHold(llvm::map_to_vector(guards, firstLane)))
      length = arith::SelectOp::create(b, holds, length, b.integer(b.getI32Type(), 0));
    Value from = lowering.address(op.getSource(), firstLane(site.at(op.getOffset(), pack)));
    Value to = lowering.address(op.getTarget(), firstLane(site.at(op.getTargetOffset(), pack)));
    b.assembly(formatv("cp.async.{0}.shared.global [$0], [$1], {1}, $2;", bytes == 16 ? "cg" : "ca",
                       bytes),
               "r,l,r", {toWord(b, to), from, length});
  }
}

void lower(TileLowering &lowering, tile::StageBoxOp op) {
  SmallVector<Value> operands = boxOperands(lowering, op);
  operands.push_back(
      toWord(lowering.b, lowering.address(op.getSignals(), Site(lowering, op).at(op.getSignal()))));
  size_t rank = op.getCorner().size();
  bool spreads = op.getCluster() > 1;
  lowering.b.assembly(
      formatv("cp.async.bulk.tensor.{0}d.shared::cluster.global.mbarrier::complete_tx::bytes{1} "
              "[$0], [$1, {2}], [${3}]{4};",
              rank, spreads ? ".multicast::cluster" : "", operandList(2, rank), 2 + rank,
              spreads ? ", " + std::to_string((1 << op.getCluster()) - 1) : ""),
      "r,l," + repeated("r", rank + 1), operands);
}

void lower(TileLowering &lowering, tile::StoreBoxOp op) {
  size_t rank = op.getCorner().size();
  lowering.b.assembly(
      formatv("cp.async.bulk.tensor.{0}d.global.shared::cta.bulk_group [$1, {1}], [$0];\n"
              "cp.async.bulk.commit_group;",
              rank, operandList(2, rank)),
      "r,l," + repeated("r", rank), boxOperands(lowering, op));
}

void lower(TileLowering &lowering, tile::PeerOp op) {
  Frame &b = lowering.b;
  Type flat = LLVM::LLVMPointerType::get(b.getContext());
  Value own = LLVM::AddrSpaceCastOp::create(b, flat, lowering.scalarOf(op.getOwn()));
  lowering.define(op,
                  b.assembly("mapa.u64 $0, $1, " + Twine(op.getRank()) + ";", "=l,l", own, flat));
}

void lower(TileLowering &lowering, tile::SignalOp op) {
  Site site(lowering, op);
  Value address = toWord(lowering.b, lowering.address(op.getSignals(), site.at(op.getOffset())));
  // In the order of the kinds.
  constexpr std::array kTexts = {
      "mbarrier.init.shared::cta.b64 [$0], $1;",
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;",
      "mbarrier.arrive.shared::cta.b64 _, [$0];",
      "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [$0];",
      ("{\n.reg .pred done;\nagain:\nmbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1;\n"
       "@!done bra again;\n}"),
      ("{\n.reg .b32 there;\nmapa.shared::cluster.u32 there, $0, $1;\n"
       "mbarrier.arrive.shared::cluster.b64 _, [there];\n}")};
  lowering.b.assembly(kTexts[static_cast<size_t>(op.getKind())], "r,r",
                      {address, wordOf(lowering, site.at(op.getAmount()))});
}

void lower(TileLowering &lowering, tile::SyncOp op) {
  using tile::SyncKind;
  Frame &b = lowering.b;
  if (op.getKind() == SyncKind::Barrier)
    return b.barrier();
  if (op.getKind() == SyncKind::KeepOrder)
    return keepAmdOrder(b);
  if (b.chip.backend != Backend::Nvidia)
    throw Error(b.chip.name + " has no tile.sync " + stringifyEnum(op.getKind()).str());
  std::string count = std::to_string(op.getCount()) + ";";
  const std::map<SyncKind, std::string> texts = {
      {SyncKind::CommitCopies, "cp.async.commit_group;"},
      {SyncKind::WaitCopies, "cp.async.wait_group " + count},
      {SyncKind::WaitProducts, "wgmma.wait_group.sync.aligned " + count},
      {SyncKind::Publish, "fence.proxy.async.shared::cta;"},
      {SyncKind::ReleaseNext, "griddepcontrol.launch_dependents;"},
      {SyncKind::WaitPrevious, "griddepcontrol.wait;"},
      {SyncKind::WaveBarrier, "bar.warp.sync -1;"},
      {SyncKind::ClusterBarrier, "fence.mbarrier_init.release.cluster;\nbarrier.cluster.arrive."
                                 "relaxed;\nbarrier.cluster.wait;"},
      {SyncKind::ClusterExchange, "barrier.cluster.arrive;\nbarrier.cluster.wait;"},
      {SyncKind::WaitStores, "cp.async.bulk.wait_group.read 0;"},
      {SyncKind::ReleaseRegisters, "setmaxnreg.dec.sync.aligned.u32 " + count},
      {SyncKind::TakeRegisters, "setmaxnreg.inc.sync.aligned.u32 " + count}};
  b.launch.launchesEarly |= op.getKind() == SyncKind::WaitPrevious;
  if (op.getKind() == SyncKind::ClusterBarrier || op.getKind() == SyncKind::ClusterExchange)
    b.annotate("nvvm.cluster_dim", b.getDenseI32ArrayAttr({static_cast<int>(op.getCount()), 1, 1}));
  if (op.getKind() == SyncKind::TakeRegisters) // It fixes how many registers a thread starts with.
    b.annotate("nvvm.minctasm", b.getI32IntegerAttr(1));
  b.assembly(texts.at(op.getKind()), "", {});
}

} // namespace hotshape
