// The feeds that are followed, the topics that rank their items, and the items.
import { BookPlus, Pencil, Plus, RefreshCw, Rss, Trash2 } from "lucide-react";
import { type FormEvent, useState } from "react";
import { useSearchParams } from "wouter";
import { call, type Of } from "../../api/client";
import { useChange, useMay, usePages, useRead } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Dialog, FormEnd } from "../../ui/Dialog";
import { Checkbox, Choices, Field, Input, TextArea } from "../../ui/Form";
import { count, plural, visible } from "../../ui/format";
import { Badge, Status, Ticks, Time } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/States";
import { Item, List, Score } from "./parts";
import style from "./Research.module.css";
import { Byline, Notices, titleOf } from "./Work";

const STATES = {
  "": ["neutral", "Unknown"],
  ok: ["good", "Following"],
  polling: ["accent", "Polling"],
  broken: ["bad", "Broken"],
  paused: ["warn", "Paused"],
} as const;
const FILTERS = [
  ["", "All"],
  ["kept", "Kept"],
  ["passed_over", "Passed over"],
] as const;
const ITEM_STATES = { "": "", new: "Not ranked yet", kept: "In the library", passed_over: "", removed: "Removed" };

export function Feeds() {
  const feeds = usePages("ListFeeds", {}, (page) => page.feeds);
  const [adding, setAdding] = useState(false);
  const add = useMay("member") && (
    <Button icon={Plus} onClick={() => setAdding(true)}>
      Follow a feed
    </Button>
  );
  const empty = (
    <Empty icon={Rss} title="You follow no feeds">
      Follow an RSS, Atom or arXiv feed, and its items that are near your topics join the library.
    </Empty>
  );
  return (
    <>
      <Section title="Feeds" actions={add}>
        <Loaded query={feeds} empty={empty}>
          {(feeds) => (
            <List label="Feeds">
              {feeds.map((feed) => (
                <Feed key={feed.feed_id} feed={feed} />
              ))}
            </List>
          )}
        </Loaded>
        <More query={feeds} />
      </Section>
      <Topics />
      {!!feeds.data?.length && <Items />}
      {adding && <AddFeed onClose={() => setAdding(false)} />}
    </>
  );
}

function Feed({
  feed: { feed_id, title, url, state, problem, items, kept, keep_all, polled_at },
}: {
  feed: Of<"Feed">;
}) {
  const name = visible(title || url);
  const [tone, word] = STATES[state];
  const ask = {
    title: `Stop following ${name}?`,
    detail: "What joined the library stays there.",
    verb: "Stop following",
  };
  const controls = useMay("member") && (
    <span className="row">
      <Action icon={RefreshCw} label={`Poll ${name} now`} run={() => call("PollFeeds", { feed_id })} />
      <Action icon={Trash2} label={`Stop following ${name}`} ask={ask} run={() => call("RemoveFeed", { feed_id })} />
    </span>
  );
  const aside = (
    <>
      <Status tone={tone}>{word}</Status>
      {controls}
    </>
  );
  return (
    <Item name={name} marks={keep_all && <Badge>Keeps all</Badge>} aside={aside}>
      <div className={style.byline}>
        {title && <span>{visible(url)}</span>}
        <span>
          {count(kept)} of {plural(items, "item")} kept
        </span>
        {polled_at && (
          <span>
            Polled <Time at={polled_at} />
          </span>
        )}
      </div>
      {problem && (
        <p className={style.trouble}>
          <Ticks text={problem} />
        </p>
      )}
    </Item>
  );
}

function AddFeed({ onClose }: { onClose: () => void }) {
  const add = useChange("AddFeed");
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const terms = { every_minutes: Number(form.get("minutes")), keep_all: form.has("keep_all") };
    if (!add.isPending) add.mutate({ url: `${form.get("url")}`.trim(), ...terms }, { onSuccess: onClose });
  }
  return (
    <Dialog title="Follow a feed" onClose={onClose}>
      <form className="stack" onSubmit={submit}>
        <Field label="Address" hint="An RSS or Atom feed's URL, or an arXiv category such as arxiv:cs.CL.">
          <Input name="url" required data-autofocus />
        </Field>
        <Field label="Minutes between polls (optional)" hint="An hour by default, and a day for arXiv.">
          <Input name="minutes" type="number" min={15} />
        </Field>
        <Checkbox name="keep_all">Keep every item, whatever its score</Checkbox>
        <FormEnd verb="Follow" error={add.error} busy={add.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}

function Topics() {
  const query = useRead("GetTopics", {});
  const [editing, setEditing] = useState(false);
  const { data } = query;
  const edit = useMay("member") && data && (
    <Button icon={Pencil} onClick={() => setEditing(true)}>
      Edit topics
    </Button>
  );
  const note = data?.topics.length
    ? `An item joins the library from a score of ${data.threshold} for its nearest topic.`
    : data && "With no topics, every new item joins the library.";
  return (
    <Section title="Topics" note={note} actions={edit}>
      <Loaded query={query}>
        {({ topics }) => (
          <ul className={style.topics}>
            {topics.map((topic) => (
              <li key={topic}>{topic}</li>
            ))}
          </ul>
        )}
      </Loaded>
      {editing && data && <EditTopics now={data} onClose={() => setEditing(false)} />}
    </Section>
  );
}

function EditTopics({ now, onClose }: { now: Of<"Topics">; onClose: () => void }) {
  const set = useChange("SetTopics");
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const topics = `${form.get("topics")}`.split("\n").flatMap((line) => line.trim() || []);
    if (!set.isPending) set.mutate({ topics, threshold: Number(form.get("threshold")) }, { onSuccess: onClose });
  }
  return (
    <Dialog title="Topics" onClose={onClose}>
      <form className="stack" onSubmit={submit}>
        <Field label="One to a line" hint="A phrase or a sentence. Items that were passed over are ranked again.">
          <TextArea name="topics" defaultValue={now.topics.join("\n")} data-autofocus />
        </Field>
        <Field label="Threshold" hint="From 0 to 1. A score is a similarity, not a probability.">
          <Input name="threshold" type="number" required min={0} max={1} step="any" defaultValue={now.threshold} />
        </Field>
        <FormEnd verb="Save" error={set.error} busy={set.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}

function Items() {
  const [search, setSearch] = useSearchParams();
  const state = FILTERS.find(([value]) => value === search.get("items"))?.[0] ?? "";
  const items = usePages("ListFeedItems", { state: state || undefined }, (page) => page.items, { keep: true });
  const filter = (
    <Choices label="Items" value={state} options={FILTERS} onChange={(items) => setSearch(items ? { items } : {})} />
  );
  return (
    <Section title="Items" note="Of the last 90 days, best first." actions={filter}>
      <Loaded query={items} empty={<Empty title="No such items" />}>
        {(items) => (
          <List label="Items">
            {items.map((item) => (
              <FeedItem key={item.item_id} item={item} />
            ))}
          </List>
        )}
      </Loaded>
      <More query={items} />
    </Section>
  );
}

function FeedItem({ item }: { item: Of<"FeedItem"> }) {
  const { item_id, work, state, score, topic, document_id } = item;
  const may = useMay("member");
  const aside = (
    <>
      {ITEM_STATES[state] && <span>{ITEM_STATES[state]}</span>}
      {may && state !== "kept" && (
        <Action icon={BookPlus} aria-label={`Keep ${titleOf(item)}`} run={() => call("KeepFeedItem", { item_id })}>
          Keep
        </Action>
      )}
      {topic && <Score name="Score" value={score} />}
    </>
  );
  return (
    <Item
      name={titleOf(item)}
      href={document_id && `/research/documents/${document_id}`}
      marks={<Notices work={work} />}
      aside={aside}
    >
      <Byline of={item}>{topic && <span>Nearest topic: {topic}</span>}</Byline>
      {work?.abstract && <p className={style.excerpt}>{work.abstract}</p>}
    </Item>
  );
}
