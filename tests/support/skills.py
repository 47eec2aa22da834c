"""Skills for tests: as folders on disk, or added through the gateway."""

import base64

import yaml


def skill_text(name, description, body="Follow these steps.", **fields):
    """A SKILL.md. In `fields`, `allowed_tools` stands for `allowed-tools`."""
    head = {"name": name, "description": description} | {key.replace("_", "-"): value for key, value in fields.items()}
    return f"---\n{yaml.safe_dump(head, sort_keys=False)}---\n\n{body}\n"


def folder(source, files):
    """A SkillFolder's JSON, from text or bytes by path. A file that starts with #! is executable."""
    contents = {path: data.encode() if isinstance(data, str) else data for path, data in files.items()}
    return {
        "source": source,
        "files": [
            {"path": path, "data": base64.b64encode(data).decode(), "executable": data.startswith(b"#!")}
            for path, data in contents.items()
        ],
    }


def skill(name, description, body="Follow these steps.", files=None, **fields):
    return folder(f"/skills/{name}", {"SKILL.md": skill_text(name, description, body, **fields)} | (files or {}))


async def add_skills(user, *folders, team=False, local_only=False):
    """Gives each one's Skill. A team skill reaches every test on the stack, so remove it again."""
    path, added = "/v1/team-skills" if team else "/v1/skills", []
    for start in range(0, len(folders), 500):
        added += (await user.post(path, folders=folders[start : start + 500], local_only=local_only))["added"]
    return [one["skill"] for one in added]


def write_skill(parent, name, description, body="Follow these steps.", **fields):
    """Writes a skill's folder in `parent`, and gives its path."""
    (parent / name).mkdir(parents=True, exist_ok=True)
    (parent / name / "SKILL.md").write_text(skill_text(name, description, body, **fields))
    return parent / name
