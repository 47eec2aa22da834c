import { Brain, FolderGit2, ListTree, type LucideIcon, MessageSquare, WandSparkles } from "lucide-react";
import type { Of } from "../../api/client";

export type Kind = Exclude<Of<"Shared">["kind"], "">;

interface Wording {
  name: string;
  icon: LucideIcon;
  /** Its page is here, under its id. */
  path: string;
  /** What a reader gets, and what not. */
  gives: string;
}

export const KINDS: Record<Kind, Wording> = {
  session: {
    name: "chat",
    icon: MessageSquare,
    path: "/chat",
    gives:
      "Readers see every turn, later ones too, with what its tools read and changed. They do not get the rest of the workspace, or your skills and rules.",
  },
  run: {
    name: "run",
    icon: ListTree,
    path: "/runs",
    gives: "Readers see this turn, with what its tools read and changed. They do not get the chat's other turns.",
  },
  workspace: {
    name: "workspace",
    icon: FolderGit2,
    path: "/workspaces",
    gives:
      "Readers see its files, git state and checks, except files that may hold secrets. They cannot work in it, or see your chats.",
  },
  skill: {
    name: "skill",
    icon: WandSparkles,
    path: "/skills/skill",
    gives: "Readers see the version that is in use, and can take a copy, which they then keep.",
  },
  memory: {
    name: "memory",
    icon: Brain,
    path: "/memory",
    gives:
      "Readers see this text and your corrections of it, without its history. They can take a copy, which they then keep.",
  },
};
