//! The sections of a module's file. Their headers are not loaded, and nor is the table of symbols.

use core::ffi::CStr;
use core::mem::MaybeUninit;

use libc::{Elf64_Ehdr, Elf64_Shdr};
use rustix::fd::AsRawFd;
use rustix::fs::{self, CWD, Mode, OFlags};

use crate::arch::PAGE;
use crate::os::file::{self, AsFd, Descriptor};

pub struct File {
    file: Descriptor,
    header: Elf64_Ehdr,
}

/// A section that is mapped for reading, until this is dropped.
pub struct Contents {
    start: usize,
    length: usize,
}

impl File {
    pub fn open(path: &CStr) -> Option<Self> {
        let flags = OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = Descriptor::from(fs::openat(CWD, path, flags, Mode::empty()).ok()?);
        Some(Self { header: read(&file, 0)?, file })
    }

    pub fn section(&self, index: u32) -> Option<Elf64_Shdr> {
        let offset = u64::from(index) * size_of::<Elf64_Shdr>() as u64;
        read(&self.file, self.header.e_shoff.checked_add(offset)?)
    }

    /// The first section of this name, which ends in a zero byte.
    pub fn section_named<const N: usize>(&self, name: &[u8; N]) -> Option<Elf64_Shdr> {
        let names = self.section(self.header.e_shstrndx.into())?.sh_offset;
        (0..self.header.e_shnum.into()).map_while(|index| self.section(index)).find(|section| {
            read(&self.file, names.wrapping_add(section.sh_name.into())).as_ref() == Some(name)
        })
    }

    pub fn contents(&self, section: &Elf64_Shdr) -> Option<Contents> {
        let file_size = file::status_of_open(self.file.as_fd()).ok()?.st_size as u64;
        section.sh_offset.checked_add(section.sh_size).filter(|end| *end <= file_size)?;
        let (offset, length) = (section.sh_offset as usize, section.sh_size as usize);
        let (in_page, file) = (offset % PAGE, self.file.as_fd().as_raw_fd());
        let (access, flags) = (libc::PROT_READ, libc::MAP_PRIVATE);
        // SAFETY: the kernel chooses a free place.
        let mapped = unsafe {
            syscall!(SYS_mmap, 0, in_page + length, access, flags, file, offset - in_page)
        };
        Some(Contents { start: mapped.ok()? + in_page, length })
    }
}

impl Contents {
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: they are mapped, and lie within the file, which is in use as code.
        unsafe { core::slice::from_raw_parts(self.start as *const u8, self.length) }
    }
}

impl Drop for Contents {
    fn drop(&mut self) {
        let in_page = self.start % PAGE;
        // SAFETY: the mapping is ours, and nothing borrows it any more.
        let _ = unsafe { syscall!(SYS_munmap, self.start - in_page, in_page + self.length) };
    }
}

/// `T` is a C structure of integers.
fn read<T: Copy>(file: &Descriptor, offset: u64) -> Option<T> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the slice is exactly the value's bytes, which may be uninitialised.
    let bytes: &mut [MaybeUninit<u8>] =
        unsafe { core::slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<T>()) };
    let (_, unread) = rustix::io::pread(file.as_fd(), bytes, offset).ok()?;
    // SAFETY: all its bytes were read, and any bytes are a valid `T`.
    unread.is_empty().then(|| unsafe { value.assume_init() })
}
