import { Lock } from "lucide-react";
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { useRead } from "../../api/queries";
import { Select } from "../../ui/Form";
import { visible } from "../../ui/format";
import { Badge, Time } from "../../ui/Marks";
import style from "./Memory.module.css";

export type Memory = Of<"Memory">;

export const memoryUrl = (id: string) => `/memory/${id}`;

export const placeOf = (memory: Memory) => visible(memory.workspace_name || memory.workspace_id) || "Every workspace";

export function Labels({ memory }: { memory: Memory }) {
  return (
    <>
      {memory.kind === "preference" && <Badge tone="accent">Preference</Badge>}
      {memory.local_only && (
        <Badge>
          <Lock /> Local only
        </Badge>
      )}
    </>
  );
}

export function Memories({ memories }: { memories: Memory[] }) {
  return (
    <ul className={style.list} aria-label="Memories">
      {memories.map((memory) => (
        <li key={memory.memory_id}>
          <Link href={memoryUrl(memory.memory_id)} className={style.text}>
            {memory.text}
          </Link>
          <div className="row wrap muted">
            <span>{placeOf(memory)}</span>
            <Time at={memory.created_at} />
            <Labels memory={memory} />
            {memory.superseded_by && <Badge>Superseded in local-only chats</Badge>}
          </div>
        </li>
      ))}
    </ul>
  );
}

interface PlaceProps {
  id?: string;
  label?: string;
  /** What choosing no workspace means. */
  none: string;
  value: string;
  onChange: (workspaceId: string) => void;
}

export function Place({ id, label, none, value, onChange }: PlaceProps) {
  const workspaces = useRead("ListWorkspaces", { limit: 500 }).data?.workspaces ?? [];
  return (
    <Select id={id} aria-label={label} value={value} onChange={({ target }) => onChange(target.value)}>
      <option value="">{none}</option>
      {workspaces.map(({ workspace_id, name }) => (
        <option key={workspace_id} value={workspace_id}>
          {visible(name)}
        </option>
      ))}
    </Select>
  );
}
