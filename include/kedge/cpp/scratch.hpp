/* A part of kedge.hpp: which parts of scratch the nodes so far write.
 *
 * A `float *` parameter means an update, but kedge refuses to update scratch that nothing has written. So the first
 * node to take such a part is declared to write it. For example, take kernels with a `float *` on [0, 4), [4, 8) and
 * [0, 8) of new scratch: the first two write, and the third updates. When in doubt, this file answers "written". That
 * can only lead to a refusal, whereas a write in place of an update would lose data. */
#ifndef KEDGE_CPP_SCRATCH_HPP
#define KEDGE_CPP_SCRATCH_HPP

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace kedge::detail {

/* The columns from `left` up to `right`, in the rows from `top` up to `bottom`. */
struct area {
  size_t left, right, top, bottom;

  bool is_empty() const { return left >= right || top >= bottom; }
  bool overlaps(const area &other) const {
    return left < other.right && other.left < right && top < other.bottom && other.top < bottom;
  }
};

class area_set {
public:
  bool overlaps(const area &wanted) const {
    return latest_.overlaps(wanted) || (!bands_.empty() && bands_overlap(wanted));
  }

  /* Tiles mostly come in order, and then only make the latest area grow. */
  void add(const area &added) {
    if (added.is_empty()) return;
    const bool same_rows = added.top == latest_.top && added.bottom == latest_.bottom;
    const bool same_columns = added.left == latest_.left && added.right == latest_.right;
    if (same_rows && added.left == latest_.right) latest_.right = added.right;
    else if (same_columns && added.top == latest_.bottom) latest_.bottom = added.bottom;
    else if (latest_.is_empty()) latest_ = added;
    else if (!same_rows || !same_columns) add_to_bands(std::exchange(latest_, added));
  }

private:
  /* Disjoint ranges of columns, as the start of each under the key of its end. */
  using band = std::map<size_t, size_t>;

  bool bands_overlap(const area &wanted) const {
    auto at = bands_.upper_bound(wanted.top);
    if (at != bands_.begin()) --at;
    for (; at != bands_.end() && at->first < wanted.bottom; ++at) {
      const auto range = at->second.upper_bound(wanted.left);
      if (range != at->second.end() && range->second < wanted.right) return true;
    }
    return false;
  }

  /* Makes a band begin at this row, and returns it. */
  std::map<size_t, band>::iterator split_at(size_t row) {
    auto at = bands_.upper_bound(row);
    return at == bands_.begin() ? bands_.try_emplace(row).first : bands_.try_emplace(row, (--at)->second).first;
  }

  static void add_to_band(band &ranges, size_t left, size_t right) {
    for (auto at = ranges.lower_bound(left); at != ranges.end() && at->second <= right; at = ranges.erase(at)) {
      if (at->second < left) left = at->second;
      if (at->first > right) right = at->first;
    }
    ranges[right] = left;
  }

  void add_to_bands(const area &added) {
    const auto end = split_at(added.bottom);
    for (auto at = split_at(added.top); at != end; ++at) add_to_band(at->second, added.left, added.right);
  }

  area latest_ = {};
  std::map<size_t, band> bands_; /* A band has the rows from its key up to the next one's. */
};

/* Scratch buffers are numbered from 1 here, and 0 stands for any other buffer. */
class scratch_tracker {
public:
  uint32_t add_buffer() {
    if (unused_.empty()) {
      written_.emplace_back();
      return static_cast<uint32_t>(written_.size());
    }
    const uint32_t number = unused_.back();
    unused_.pop_back();
    return number;
  }

  void drop_buffer(uint32_t number) {
    written_[number - 1] = {};
    unused_.push_back(number);
  }

  /* A view of another graph may have any number, and is refused when its node is added. */
  void note_write(uint32_t number, const area &part) {
    if (!number || number > written_.size()) return;
    if (branches_.empty()) written_[number - 1].add(part);
    else note_write_in_branch(number, part);
  }

  /* Returns true, and notes a write, if nothing has written any of the part. */
  bool write_if_unwritten(uint32_t number, const area &part) {
    if (!number || number > written_.size() || written_[number - 1].overlaps(part)) return false;
    if (!branches_.empty() && is_written_in_branch(number, part)) return false;
    note_write(number, part);
    return true;
  }

  /* The second body of a branch does not see the writes of the first, but the nodes after the branch see both. */
  void begin_branch() { branches_.emplace_back(); }
  void begin_else() { branches_.back().by_this_body.clear(); }
  void end_branch() {
    const branch ended = std::move(branches_.back());
    branches_.pop_back();
    for (const write &made : ended.by_both_bodies) note_write(made.number, made.part);
  }

private:
  struct write {
    uint32_t number;
    area part;
  };
  struct branch {
    std::map<uint32_t, area_set> by_this_body;
    std::vector<write> by_both_bodies;
  };

  void note_write_in_branch(uint32_t number, const area &part) {
    branches_.back().by_this_body[number].add(part);
    branches_.back().by_both_bodies.push_back({number, part});
  }

  bool is_written_in_branch(uint32_t number, const area &part) const {
    for (const branch &open : branches_) {
      const auto found = open.by_this_body.find(number);
      if (found != open.by_this_body.end() && found->second.overlaps(part)) return true;
    }
    return false;
  }

  std::vector<area_set> written_;
  std::vector<uint32_t> unused_; /* the numbers of buffers that a live graph has dropped */
  std::vector<branch> branches_; /* those that are open, with the innermost last */
};

} // namespace kedge::detail

#endif
