#pragma once

namespace outrider {

template <typename T, typename Tag>
class List;

// A base class that lets an object be in one `List` with that tag. It leaves when it is destroyed.
template <typename Tag>
class ListNode {
 public:
  ListNode() = default;
  ListNode(const ListNode&) = delete;
  ListNode& operator=(const ListNode&) = delete;
  ~ListNode() { Unlink(); }

  bool linked() const { return next_ != this; }

  void Unlink() {
    previous_->next_ = next_;
    next_->previous_ = previous_;
    previous_ = next_ = this;
  }

 private:
  template <typename, typename>
  friend class List;

  void LinkBefore(ListNode& other) {
    previous_ = other.previous_;
    next_ = &other;
    previous_->next_ = this;
    other.previous_ = this;
  }

  ListNode* previous_ = this;
  ListNode* next_ = this;
};

// A list that neither owns its items nor allocates.
template <typename T, typename Tag = T>
class List {
  using Node = ListNode<Tag>;

 public:
  // The item that an iterator is at may leave the list; the one after it may not.
  class Iterator {
   public:
    explicit Iterator(Node* node) : node_(node), next_(node->next_) {}
    T& operator*() const { return static_cast<T&>(*node_); }
    void operator++() { *this = Iterator(next_); }
    bool operator==(const Iterator& other) const { return node_ == other.node_; }

   private:
    Node* node_;
    Node* next_;
  };

  bool empty() const { return !head_.linked(); }
  T& front() { return static_cast<T&>(*head_.next_); }
  Iterator begin() { return Iterator(head_.next_); }
  Iterator end() { return Iterator(&head_); }

  // Both move an item that is already in a list.
  void PushBack(Node& item) {
    item.Unlink();
    item.LinkBefore(head_);
  }

  void PushFront(Node& item) {
    item.Unlink();
    item.LinkBefore(*head_.next_);
  }

  T& PopFront() {
    T& item = front();
    head_.next_->Unlink();
    return item;
  }

 private:
  Node head_;
};

}  // namespace outrider
