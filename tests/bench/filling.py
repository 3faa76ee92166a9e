"""A board as it is after long use: mostly done, some waiting, some ready; long threads; wide and deep graphs."""

from kanban_docker.board import comments, creation, lifecycle


def fill(board, count, lane="elsewhere"):
    """Return a finished card with a long thread. Ready cards go to a lane that starts none."""

    def add(number, parents=()):
        new = creation.NewCard(
            f"Card {number}: tidy the checkout flow", "Some detail. " * 20, lane, parents, number % 3
        )
        return creation.create(board, new).id

    with board.write():
        for number in range(count * 7 // 10):
            finished = add(number)
            lifecycle.complete(board, finished, summary="Did it.", metadata={"tests_run": number})
        ready = [add(number) for number in range(count // 10)]
        for number in range(count // 10):
            add(number, [ready[0]])
        last = ready[-1]
        for number in range(count // 10):
            last = add(number, [last])
        for number in range(100):
            comments.add(board, finished, "user", f"Remark {number}. " * 10)
    board.checkpoint()
    return finished
