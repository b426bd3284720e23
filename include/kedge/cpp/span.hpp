/* A part of kedge.hpp: the elements of a view, as a function or an acquire is given them. */
#ifndef KEDGE_CPP_SPAN_HPP
#define KEDGE_CPP_SPAN_HPP

#include <kedge/cpp/error.hpp>
#if __cplusplus >= 202002L
#include <span>
#endif

namespace kedge {

/* Like std::span, but its rows may have gaps between them. It owns nothing. */
template <class T> class span {
public:
  using element_type = T;
  using value_type = std::remove_cv_t<T>;

  span() = default;
  span(T *first, size_t count) : span(first, count, 1, count * sizeof(T)) {}
  span(T *first, size_t columns, size_t rows, size_t pitch)
      : first_(first), columns_(columns), rows_(rows), pitch_(pitch) {}
  template <class Other, class = std::enable_if_t<std::is_same_v<const Other, T>>>
  span(const span<Other> &other) : span(other.row(0).data(), other.columns(), other.rows(), other.pitch()) {}

  size_t size() const { return columns_ * rows_; }
  bool empty() const { return !size(); }
  size_t columns() const { return columns_; }
  size_t rows() const { return rows_; }
  size_t pitch() const { return pitch_; } /* the bytes from one row to the next */
  bool has_gaps() const { return rows_ > 1 && columns_ && pitch_ != columns_ * sizeof(T); }

  span row(size_t index) const { return {start_of(index), columns_}; }
  T &operator()(size_t row_index, size_t column) const { return start_of(row_index)[column]; }
  /* Counts the elements row by row, and so passes over any gaps. */
  T &operator[](size_t index) const { return has_gaps() ? (*this)(index / columns_, index % columns_) : first_[index]; }

  /* These three throw if there are gaps, since a pointer would walk into those. */
  T *data() const {
    if (has_gaps()) detail::refuse("the view has gaps between its rows: take a kedge::span, and use its `row`");
    return first_;
  }
  T *begin() const { return data(); }
  T *end() const { return data() + size(); }

private:
  T *start_of(size_t row_index) const {
    using byte = std::conditional_t<std::is_const_v<T>, const char, char>;
    return reinterpret_cast<T *>(reinterpret_cast<byte *>(first_) + row_index * pitch_);
  }

  T *first_ = nullptr;
  size_t columns_ = 0, rows_ = 1, pitch_ = 0;
};

} // namespace kedge

#if __cplusplus >= 202002L
/* This lets a temporary kedge::span convert to a std::span. */
template <class T> inline constexpr bool std::ranges::enable_borrowed_range<kedge::span<T>> = true;
#endif

#endif
