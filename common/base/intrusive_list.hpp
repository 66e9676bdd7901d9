// A queue whose links live in its members, so that joining and leaving never allocate.
#pragma once

namespace uroce {

// A base for members. A member is in at most one list, and leaves it when destroyed.
class ListLink {
public:
    ListLink() = default;
    ListLink(const ListLink&) = delete;
    ListLink& operator=(const ListLink&) = delete;
    ~ListLink() { unlink(); }

    bool linked() const { return next_ != this; }

    void unlink() {
        previous_->next_ = next_;
        next_->previous_ = previous_;
        previous_ = next_ = this;
    }

private:
    template <typename>
    friend class IntrusiveList;

    ListLink* previous_ = this;
    ListLink* next_ = this;
};

template <typename Member>
class IntrusiveList {
public:
    bool empty() const { return !head_.linked(); }
    Member& front() const { return static_cast<Member&>(*head_.next_); }

    // Takes `member` out of any list that it is in.
    void push_back(Member& member) {
        ListLink& link = member;
        link.unlink();
        link.previous_ = head_.previous_;
        link.next_ = &head_;
        head_.previous_->next_ = &link;
        head_.previous_ = &link;
    }

    Member& pop_front() {
        Member& member = front();
        head_.next_->unlink();
        return member;
    }

    // `visit` must leave the list as it is.
    template <typename Visitor>
    void for_each(Visitor&& visit) const {
        for (ListLink* link = head_.next_; link != &head_; link = link->next_) {
            visit(static_cast<Member&>(*link));
        }
    }

    void take_all(IntrusiveList& other) {
        while (!other.empty()) push_back(other.front());
    }

private:
    ListLink head_;
};

}  // namespace uroce
