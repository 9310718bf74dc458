// A case's conversation and tool calls.

function conversation(row, side) {
  const turns =
    row.conversation == null ? [] : index.rows.filter((r) => r.conversation === row.conversation);
  if (side.absent || (turns.length < 2 && !side.history)) return null;
  const at = turns.indexOf(row);
  const earlier = (side.history ?? []).map(([query, reply]) => [
    query,
    reply,
    turns.slice(0, at).find((turn) => turn.query === query),
  ]);
  const known = side.history ? turns.slice(Math.max(at, 0)) : turns;
  const rest = (known.length ? known : [row]).map((t) => [
    t.query || t.id,
    t.sides[side.run]?.answer,
    t,
  ]);
  const thread = [...earlier, ...rest].map(([query, reply, turn]) => {
    const cause = turn?.sides[side.run]?.cause;
    return h(
      "li",
      { "aria-current": turn === row ? "step" : null },
      words(
        "p.asked",
        turn && turn !== row ? h("a", { href: address({ case: turn.id }) }, query) : query,
      ),
      reply != null && words("p.replied", reply),
      cause && badge("bad", index.causes[cause].label),
    );
  });
  return part("Conversation", h("ol.thread", thread));
}

function trajectory(side) {
  if (!side.trajectory) return null;
  const { expected, calls } = side.trajectory;
  const step = (call) =>
    h(
      "li",
      h(
        "p",
        h("code.tool", call.name),
        call.notes.map(([tone, text]) => badge(tone, text)),
      ),
      call.arguments && h("code.arguments", call.arguments),
      call.result && h("details", h("summary", "Result"), words("p.result", call.result)),
    );
  const list = (title, steps, none) =>
    h("div", h("h5", title), steps?.length ? h("ol.steps", steps.map(step)) : h("p.note", none));
  return part(
    "Trajectory",
    h(
      "div.trajectory",
      expected && list("Expected", expected, "No tool."),
      list("Called", calls, calls ? "No tool." : "The run does not record its calls."),
    ),
  );
}
