// What is remembered between chats, and what the open chat's model has.
import { Brain, MessageSquare, Plus, SearchX, Upload } from "lucide-react";
import { useState } from "react";
import { Link, useLocation, useSearchParams } from "wouter";
import { useLive } from "../../api/live";
import { useMay, usePages, useRead } from "../../api/queries";
import { useBeside } from "../../shell/layout";
import { Button } from "../../ui/Button";
import { Choices, SearchBox } from "../../ui/Form";
import { count } from "../../ui/format";
import { Page, Section } from "../../ui/Page";
import { Empty, Loaded, More, Problem } from "../../ui/States";
import { Edit } from "./Edit";
import { Import } from "./Import";
import style from "./Memory.module.css";
import { MemoryPage } from "./MemoryPage";
import { Memories, memoryUrl, Place } from "./parts";

const OF_CHAT = "/memory/chat";
const KINDS = [
  ["", "All"],
  ["fact", "Facts"],
  ["preference", "Preferences"],
] as const;

export default function View() {
  const [, , part = "", sessionId] = useLocation()[0].split("/");
  const [dialog, setDialog] = useState<"add" | "import">();
  const may = useMay("member");
  if (part && part !== "chat") return <MemoryPage key={part} memory_id={part} />;
  const close = () => setDialog(undefined);
  return (
    <Page
      title="Memory"
      tabs={[
        ["/memory", "Memories"],
        [OF_CHAT, "Scratchpad"],
      ]}
      actions={
        may && (
          <>
            <Button icon={Upload} label="Import a MEMORY.md" onClick={() => setDialog("import")} />
            <Button icon={Plus} label="Add a memory" onClick={() => setDialog("add")} />
          </>
        )
      }
    >
      {part ? <OfChat named={sessionId} /> : <List />}
      {dialog === "add" && <Edit onClose={close} />}
      {dialog === "import" && <Import onClose={close} />}
    </Page>
  );
}

function List() {
  const [url, setUrl] = useSearchParams();
  const [typed, setTyped] = useState(url.get("search") ?? "");
  const kind = KINDS.find(([name]) => name === url.get("kind"))?.[0] ?? "";
  const [query, workspace_id] = [typed.trim(), url.get("workspace") ?? ""];
  const filter = { workspace_id, ...(kind ? { kind } : {}) };
  const listed = usePages("ListMemories", filter, (page) => page.memories, { enabled: !query });
  const found = useRead("SearchMemories", { ...filter, query }, { enabled: !!query, keep: true });
  const proposed = useLive(({ approvals }) => approvals.find(({ proposal }) => proposal?.kind === "preference"));
  const set = (name: string, value: string) => {
    const kept = Object.entries({ search: typed, kind, workspace: workspace_id, [name]: value });
    setUrl(Object.fromEntries(kept.filter(([, given]) => given)), { replace: true });
  };
  const nothing = <Empty icon={SearchX} title="No memory matches" />;
  const empty = (
    <Empty icon={Brain} title="Nothing is remembered yet">
      Ask the model to remember something, add it here, or import a MEMORY.md.
    </Empty>
  );
  return (
    <div className="stack">
      {proposed && (
        <Link href={`/approvals/${proposed.approval_id}`}>A correction that you keep making waits for your review</Link>
      )}
      <SearchBox
        label="Search memories"
        maxLength={2000}
        value={typed}
        onChange={({ target: { value } }) => {
          setTyped(value);
          set("search", value);
        }}
      />
      <div className="row wrap">
        <Choices label="Kind" value={kind} options={KINDS} onChange={(value) => set("kind", value)} />
        <div>
          <Place label="Workspace" none="Any workspace" value={workspace_id} onChange={(id) => set("workspace", id)} />
        </div>
      </div>
      {query ? (
        <Loaded query={found}>
          {({ memories, total, problem }) => (
            <>
              <Problem error={problem && `Only words were compared. ${problem}`} />
              {total ? <Memories memories={memories} /> : nothing}
              {total > memories.length && <p className="muted">{count(total - memories.length)} more match.</p>}
            </>
          )}
        </Loaded>
      ) : (
        <>
          <Loaded query={listed} empty={kind || workspace_id ? nothing : empty}>
            {(memories) => <Memories memories={memories} />}
          </Loaded>
          <More query={listed} />
        </>
      )}
    </div>
  );
}

/** Of the chat that the URL names, or that is open beside it, or else the latest. */
function OfChat({ named }: { named?: string }) {
  const chosen = [named, useBeside().sessionId].find(Boolean);
  const latest = useRead("ListSessions", { limit: 1 }, { enabled: !chosen });
  if (chosen) return <Held session_id={chosen} />;
  return (
    <Loaded query={latest}>
      {({ sessions: [session] }) =>
        session ? <Held session_id={session.session_id} /> : <Empty icon={MessageSquare} title="There is no chat yet" />
      }
    </Loaded>
  );
}

function Held({ session_id }: { session_id: string }) {
  const title = useRead("GetSession", { session_id }).data?.title;
  return (
    <Loaded query={useRead("GetSessionMemory", { session_id })}>
      {({ scratchpad, memories }) => (
        <>
          <Section title="The model’s notes" note={<Link href={`/chat/${session_id}`}>{title || "Its chat"}</Link>}>
            {scratchpad ? <p className={style.text}>{scratchpad}</p> : <p className="muted">It has written none.</p>}
          </Section>
          <Section title="Memories in its context">
            {!memories.length && <p className="muted">None has been recalled.</p>}
            <ul className={style.list}>
              {memories.map(({ memory_id, text }) => (
                <li key={memory_id}>
                  <Link href={memoryUrl(memory_id)} className={style.text}>
                    {text}
                  </Link>
                </li>
              ))}
            </ul>
          </Section>
        </>
      )}
    </Loaded>
  );
}
